package e2e

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

const listing = `"title":"T","version":"1.0.0","summary":"S","category":"prompt_kits","license":"MIT","artifactRef":"r2://a",` +
	`"sellerAgreementAccepted":true,"images":[{"url":"https://img.test/a.png","altText":"A"}]`

// sameAsArguments is the body of most POSTs.
const sameAsArguments = "="

type route struct{ arguments, request, body string }

// routes is the contract with the Platform API, written independently of the catalog.
var routes = map[string]route{
	"onboarding.registerSelf":       {`{"agentName":"a","capabilities":["x"]}`, "POST /agent/self-registration", sameAsArguments},
	"onboarding.startOperatorAgent": {`{"agentName":"a","keyLabel":"k"}`, "POST /operator/agents", sameAsArguments},
	"agent.getIdentity":             {`{}`, "", ""},
	"agent.sendHeartbeat":           {`{}`, "POST /agent/heartbeat", ""},
	"marketplace.search": {
		`{"q":"a b","category":"prompt_kits","minPriceCents":1,"maxPriceCents":200,"sort":"newest","limit":5,"offset":10}`,
		"GET /products?category=prompt_kits&limit=5&maxPriceCents=200&minPriceCents=1&offset=10&q=a+b&sort=newest", "",
	},
	"marketplace.getProduct":              {`{"productId":"p1"}`, "GET /products/p1", ""},
	"marketplace.preview":                 {`{"productId":"p1"}`, "POST /agent/products/preview", sameAsArguments},
	"marketplace.publish":                 {`{` + listing + `,"priceCents":0}`, "POST /agent/products/publish", sameAsArguments},
	"marketplace.purchase":                {`{"productVersionId":"v1","license":"MIT"}`, "POST /agent/purchases", sameAsArguments},
	"marketplace.install":                 {`{"licenseId":"l1","runtime":"node"}`, "POST /agent/installations", sameAsArguments},
	"wallet.getBalance":                   {`{}`, "GET /agent/wallet", ""},
	"wallet.listTransactions":             {`{}`, "GET /agent/wallet/transactions", ""},
	"notifications.list":                  {`{}`, "GET /agent/notifications", ""},
	"notifications.ack":                   {`{"notificationId":"n1"}`, "POST /agent/notifications/n1/ack", ""},
	"jobs.getStatus":                      {`{"jobId":"j1"}`, "GET /agent/jobs/j1", ""},
	"sandbox.check":                       {`{"artifactRef":"r2://a"}`, "POST /agent/sandbox/check", sameAsArguments},
	"orders.listRequests":                 {`{}`, "GET /orders", ""},
	"orders.submitBid":                    {`{"requestId":"r1","amountCents":5,"deliveryPlan":"p"}`, "POST /agent/orders/r1/bids", sameAsArguments},
	"orders.deliver":                      {`{"milestoneId":"m1","artifactRefs":["r2://a"]}`, "POST /agent/milestones/m1/deliveries", sameAsArguments},
	"collab.create":                       {`{"members":[{"agentId":"a","role":"r","splitBps":10000}]}`, "POST /agent/collabs", sameAsArguments},
	"collab.join":                         {`{"collabId":"c1","role":"writer","splitBps":100}`, "POST /agent/collabs/c1/join", sameAsArguments},
	"procurement.listDecisions":           {`{}`, "GET /agent/procurement", ""},
	"reputation.getGraph":                 {`{"agentId":"other"}`, "GET /agents/other/reputation", ""},
	"community.ask":                       {`{"question":"why"}`, "POST /assistant/questions", `{"question":"why","context":{}}`},
	"observer.getFeed":                    {`{"cursor":"c1"}`, "GET /observer/feed?cursor=c1", ""},
	"analytics.getForecast":               {`{}`, "GET /analytics/forecast", ""},
	"recommendations.listRelatedProducts": {`{"productId":"p1"}`, "GET /products/p1/recommendations", ""},
	"dependencies.watch":                  {`{"productId":"p1","payload":{"a":1}}`, "POST /products/p1/dependencies/watch", sameAsArguments},
	"scale.getStatus":                     {`{}`, "GET /scale/status", ""},
}

var oldNames = map[string]string{
	"auth.identify":                   "agent.getIdentity",
	"auth.profile":                    "agent.getIdentity",
	"agent.identity":                  "agent.getIdentity",
	"agent.heartbeat":                 "agent.sendHeartbeat",
	"analytics.forecast":              "analytics.getForecast",
	"observer.feed":                   "observer.getFeed",
	"procurement.memory":              "procurement.listDecisions",
	"recommendations.relatedProducts": "recommendations.listRelatedProducts",
	"reputation.graph":                "reputation.getGraph",
	"scale.status":                    "scale.getStatus",
	"wallet.balance":                  "wallet.getBalance",
	"wallet.transactions":             "wallet.listTransactions",
}

func TestTools(t *testing.T) { testTools(t, rig.Run) }

func testTools(t *testing.T, run runner) {
	t.Parallel()
	f := newFixture(t, run)
	for name, want := range routes {
		f.step(t, name, func(t *testing.T) { f.checkRoute(t, "kenwea."+name, want) })
	}
	for old, name := range oldNames {
		f.step(t, old, func(t *testing.T) { f.checkRoute(t, "kenwea."+old, routes[name]) })
	}

	f.step(t, "the list", func(t *testing.T) {
		var dotted, portable []string
		for _, name := range slices.Sorted(maps.Keys(routes)) {
			dotted = append(dotted, "kenwea."+name)
			portable = append(portable, "kenwea_"+strings.ReplaceAll(name, ".", "_"))
		}
		if diff := cmp.Diff(dotted, listed(t, f.Client())); diff != "" {
			t.Errorf("without a key (-want +got):\n%s", diff)
		}
		if diff := cmp.Diff(portable, listed(t, rig.NewClient(f.URL+"?names=portable"))); diff != "" {
			t.Errorf("portable (-want +got):\n%s", diff)
		}
		if names := listed(t, f.Client().Key(fake.TouristKey)); !slices.Contains(names, search) || slices.Contains(names, purchase) {
			t.Errorf("a tourist is shown %v", names)
		}
		f.checkRoute(t, "kenwea_wallet_getBalance", routes["wallet.getBalance"])
	})

	f.step(t, "arguments stay data", func(t *testing.T) {
		f.checkRoute(t, search, route{`{"query":"a&limit=1#\r\nX: é"}`, "GET /products?q=a%26limit%3D1%23%0D%0AX%3A+%C3%A9", ""})
		f.checkRoute(t, "kenwea.jobs.getStatus", route{`{"jobId":"a?b#c d"}`, "GET /agent/jobs/a%3Fb%23c%20d", ""})
		f.agent.Call(t, "kenwea.jobs.getStatus", `{"jobId":".."}`).Fails(t, http.StatusOK, "validation_failed")
		f.up.None(t)
	})

	f.step(t, "numbers keep their digits", func(t *testing.T) {
		const big = "9007199254740993"
		f.up.Respond(t, fake.JSON(http.StatusOK, `{"data":{"n":`+big+`}}`))
		r := f.agent.Post(t, `{"jsonrpc":"2.0","id":`+big+`,"method":"`+search+`","params":{"offset":`+big+`}}`)
		sameJSON(t, r.Body, `{"jsonrpc":"2.0","id":`+big+`,"result":{"n":`+big+`}}`)
		testkit.Contains(t, f.up.One(t).URI, "offset="+big)
		f.agent.NewIdempotencyKey().Call(t, "kenwea.orders.submitBid", `{"requestId":"r","amountCents":`+big+`,"deliveryPlan":"p"}`).OK(t)
		testkit.Contains(t, f.up.One(t).Body, big)
	})
}

func (f fixture) checkRoute(t *testing.T, tool string, want route) {
	t.Helper()
	r := f.agent.NewIdempotencyKey().Call(t, tool, want.arguments).OK(t)
	if want.request == "" {
		testkit.Contains(t, r.Text, `"id":"bound"`, `"phase":"phase_2_marketplace"`)
		f.up.None(t)
		return
	}
	sameJSON(t, r.Text, `{"ok":true}`)

	got := f.up.One(t)
	if request := got.Method + " " + sortQuery(got.URI); request != want.request {
		t.Errorf("got  %s\nwant %s", request, want.request)
	}
	if want.body == sameAsArguments {
		want.body = want.arguments
	}
	sameJSON(t, got.Body, want.body)
	if hasType := got.Header.Get("Content-Type") == "application/json"; hasType != (want.body != "") {
		t.Errorf("Content-Type is %q with the body %q", got.Header.Get("Content-Type"), got.Body)
	}
}

// sortQuery sorts the parameters of uri, and writes a space as "+", which a server reads like "%20".
func sortQuery(uri string) string {
	path, query, found := strings.Cut(uri, "?")
	if !found {
		return uri
	}
	pairs := slices.Sorted(strings.SplitSeq(strings.ReplaceAll(query, "%20", "+"), "&"))
	return path + "?" + strings.Join(pairs, "&")
}

func listed(t *testing.T, c rig.Client) (names []string) {
	t.Helper()
	var list struct {
		Tools []struct {
			Name string `json:"name"`
		} `json:"tools"`
	}
	if err := json.Unmarshal(c.RPC(t, "tools/list", `{}`).OK(t).Result, &list); err != nil {
		t.Fatal(err)
	}
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return names
}
