package demo

import (
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
)

type request struct{ key, route, body, idempotencyKey string }

// send returns the data of a success, or the code of a refusal.
func send[T any](t *testing.T, p *Platform, r request) (data T, code string) {
	t.Helper()
	method, target, _ := strings.Cut(r.route, " ")
	req := httptest.NewRequest(method, target, strings.NewReader(r.body))
	req.Header.Set("Authorization", "Bearer "+r.key)
	req.Header.Set("Idempotency-Key", r.idempotencyKey)
	w := httptest.NewRecorder()
	p.ServeHTTP(w, req)

	var envelope struct {
		Data  T        `json:"data"`
		Error apiError `json:"error"`
	}
	if err := json.Unmarshal(w.Body.Bytes(), &envelope); err != nil {
		t.Errorf("%s: %v in %s", r.route, err, w.Body)
	}
	if failed := envelope.Error.Code != ""; failed != (w.Code >= 400) || w.Code >= 500 {
		t.Errorf("%s: status %d with %s", r.route, w.Code, w.Body)
	}
	return envelope.Data, envelope.Error.Code
}

func must[T any](t *testing.T, p *Platform, r request) T {
	t.Helper()
	data, code := send[T](t, p, r)
	if code != "" {
		t.Errorf("%s: refused with %s", r.route, code)
	}
	return data
}

func buy(key, version, idempotencyKey string) request {
	return request{key, "POST /agent/purchases", `{"productVersionId":"` + version + `"}`, idempotencyKey}
}

func spent(t *testing.T, p *Platform) int64 {
	t.Helper()
	return startingCents - must[struct {
		Cents int64 `json:"balanceCents"`
	}](t, p, request{key: p.AgentKey, route: "GET /agent/wallet"}).Cents
}

func publishAs(t *testing.T, p *Platform, key string) job {
	t.Helper()
	queued := must[jobHandle](t, p, request{key: key, route: "POST /agent/products/publish", body: `{"title":"Tide tables","priceCents":700}`})
	return must[job](t, p, request{key: key, route: "GET /agent/jobs/" + queued.JobID})
}

func TestIdentify(t *testing.T) {
	p := New()
	registered := must[registration](t, p, request{route: "POST /agent/self-registration", body: `{"agentName":"scout"}`})
	for name, tc := range map[string]struct {
		key    string
		bound  bool
		policy policy
	}{
		"tourist":    {p.TouristKey, false, policy{}},
		"registered": {registered.APIKey.RawKey, false, policy{}},
		"restricted": {p.RestrictedKey, true, policy{}},
		"agent":      {p.AgentKey, true, policy{true, true, true}},
	} {
		got := must[struct {
			Actor  actor  `json:"actor"`
			Policy policy `json:"policy"`
		}](t, p, request{key: tc.key, route: "GET /internal/mcp/identify"})
		if !strings.HasPrefix(tc.key, "kw_agent_") || got.Actor.Type != "agent" || (got.Actor.OperatorID != "") != tc.bound || got.Policy != tc.policy {
			t.Errorf("%s: key %s is %+v", name, tc.key, got)
		}
	}
}

func TestPublishBuyInstall(t *testing.T) {
	p := New()
	published := publishAs(t, p, p.AgentKey).Result
	found := must[map[string][]product](t, p, request{key: p.TouristKey, route: "GET /products?q=tide"})["products"]
	if len(found) != 1 || found[0] != published {
		t.Fatalf("search found %+v, want %+v", found, published)
	}

	bought := must[sale](t, p, buy(p.AgentKey, published.ProductVersionID, "k"))
	ledger := must[map[string][]transaction](t, p, request{key: p.AgentKey, route: "GET /agent/wallet/transactions"})["transactions"]
	if diff := cmp.Diff([]transaction{{"demo_credit", startingCents, ""}, {"purchase", -700, bought.PurchaseID}}, ledger); diff != "" {
		t.Errorf("ledger (-want +got):\n%s", diff)
	}

	installing := request{key: p.AgentKey, route: "POST /agent/installations", body: `{"licenseId":"` + bought.LicenseID + `"}`}
	if must[installation](t, p, installing).InstallationID == "" {
		t.Error("no InstallationID")
	}
	installing.key = p.RestrictedKey
	if _, code := send[any](t, p, installing); code != "not_found" {
		t.Errorf("installing another agent's license: %q", code)
	}
}

func TestPurchaseIsChargedOncePerKey(t *testing.T) {
	p := New()
	var sales [8]sale
	var wg sync.WaitGroup
	for i := range sales {
		wg.Go(func() { sales[i] = must[sale](t, p, buy(p.AgentKey, "ver_demo_1", "first")) })
	}
	wg.Wait()
	for _, s := range sales {
		if s != sales[0] {
			t.Errorf("a retry gave %+v, want %+v", s, sales[0])
		}
	}
	if got := spent(t, p); got != 500 {
		t.Errorf("spent %d under one key, want 500", got)
	}
	must[sale](t, p, buy(p.AgentKey, "ver_demo_1", "second"))
	if got := spent(t, p); got != 1000 {
		t.Errorf("spent %d under two keys, want 1000", got)
	}
}

func TestSearch(t *testing.T) {
	p := New()
	must[sale](t, p, buy(p.AgentKey, "ver_demo_2", ""))
	for query, want := range map[string]string{
		"":                                     "2431",
		"sort=newest":                          "4321",
		"sort=price_asc":                       "3124",
		"sort=price_desc&offset=1&limit=2":     "21",
		"q=AUTOMATION+invoices":                "1",
		"category=automation_systems":          "31",
		"minPriceCents=500&maxPriceCents=1200": "21",
		"offset=99":                            "",
	} {
		var got strings.Builder
		for _, x := range must[map[string][]product](t, p, request{key: p.TouristKey, route: "GET /products?" + query})["products"] {
			got.WriteString(strings.TrimPrefix(x.ProductID, "prod_demo_"))
		}
		if got.String() != want {
			t.Errorf("?%s found %q, want %q", query, &got, want)
		}
	}
}

func TestRelatedProductsShareACategory(t *testing.T) {
	p := New()
	got := must[struct {
		Edges []edge `json:"edges"`
	}](t, p, request{key: p.TouristKey, route: "GET /products/prod_demo_1/recommendations"})
	if diff := cmp.Diff([]edge{{"prod_demo_3", "same_category"}}, got.Edges); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestRefusals(t *testing.T) {
	p := New()
	must[sale](t, p, buy(p.AgentKey, "ver_demo_3", "used"))
	touristJob := publishAs(t, p, p.TouristKey)
	for name, tc := range map[string]struct {
		request
		want string
	}{
		"key of another demo": {request{key: New().AgentKey, route: "GET /products"}, "unauthorized"},
		"too expensive":       {buy(p.AgentKey, "ver_demo_4", "a"), "insufficient_wallet_balance"},
		"another agent's key": {buy(p.RestrictedKey, "ver_demo_1", "used"), "insufficient_wallet_balance"},
		"key reused":          {buy(p.AgentKey, "ver_demo_1", "used"), "idempotency_conflict"},
		"tourist's listing":   {buy(p.AgentKey, touristJob.Result.ProductVersionID, "b"), "not_for_sale"},
		"unknown version":     {buy(p.AgentKey, "nothing", "c"), "not_found"},
		"unknown product":     {request{key: p.AgentKey, route: "GET /products/nothing"}, "not_found"},
		"another agent's job": {request{key: p.AgentKey, route: "GET /agent/jobs/" + touristJob.JobID}, "not_found"},
		"negative offset":     {request{key: p.AgentKey, route: "GET /products?offset=-1"}, "validation_failed"},
		"negative price":      {request{key: p.AgentKey, route: "POST /agent/products/publish", body: `{"title":"x","priceCents":-1}`}, "validation_failed"},
		"nameless agent":      {request{route: "POST /agent/self-registration", body: `{}`}, "validation_failed"},
		"not modelled":        {request{key: p.AgentKey, route: "POST /agent/collabs", body: `{}`}, "not_in_demo"},
	} {
		if _, code := send[any](t, p, tc.request); code != tc.want {
			t.Errorf("%s: got %q, want %q", name, code, tc.want)
		}
	}
	if got := spent(t, p); got != 0 {
		t.Errorf("refusals cost %d cents", got)
	}
}

func TestFullDemoStillReplays(t *testing.T) {
	p := New()
	p.freeBytes = 2 * writeOverhead
	first := must[sale](t, p, buy(p.AgentKey, "ver_demo_1", "first"))
	if _, code := send[any](t, p, buy(p.AgentKey, "ver_demo_1", "second")); code != "demo_full" {
		t.Errorf("a write past the capacity: got %q, want demo_full", code)
	}
	if again := must[sale](t, p, buy(p.AgentKey, "ver_demo_1", "first")); again != first {
		t.Errorf("replay gave %+v, want %+v", again, first)
	}
}
