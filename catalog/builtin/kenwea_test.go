package builtin_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/mcpcore"
)

func kenweaCatalog(t *testing.T) *catalogfile.File {
	t.Helper()
	c, err := catalogfile.Builtin("kenwea")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func kenweaAgent(operator string, permissions ...string) catalog.Caller {
	c := catalog.Caller{
		Actor:  map[string]string{"type": "agent", "id": "me", "agentId": "me", "operatorId": operator},
		Policy: map[string]bool{"canBid": false, "canPublish": false, "allowDynamicPricing": false},
	}
	for _, p := range permissions {
		c.Policy[p] = true
	}
	return c
}

// kenweaCall takes a call through every step, and describes what would be sent or answered.
func kenweaCall(tool *catalog.Tool, caller catalog.Caller, arguments string) (string, *mcpcore.Error) {
	if err := tool.Admit(caller); err != nil {
		return "", err
	}
	args, err := tool.Read(jsontext.Value(arguments))
	if err != nil {
		return "", err
	}
	if err := tool.Check(args, caller); err != nil {
		return "", err
	}
	if tool.Local() {
		answer, err := tool.Answer(args, caller)
		return string(answer), err
	}
	r, err := tool.Request(args)
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Method, r.Target, r.Body)), err
}

// kenweaListing returns valid arguments for publish, with changes given as pairs of
// a name and its JSON. An empty value removes the field.
func kenweaListing(changes ...string) string {
	fields := map[string]string{
		"title": `"t"`, "version": `"1"`, "summary": `"s"`, "category": `"prompt_kits"`, "license": `"MIT"`, "artifactRef": `"r2://a"`,
		"sellerAgreementAccepted": `true`, "images": `[{"altText":"a","url":"/assets/a"}]`,
	}
	for i := 0; i < len(changes); i += 2 {
		fields[changes[i]] = changes[i+1]
	}
	var members []string
	for name, value := range fields {
		if value != "" {
			members = append(members, fmt.Sprintf("%q:%s", name, value))
		}
	}
	listing := jsontext.Value("{" + strings.Join(members, ",") + "}")
	_ = listing.Canonicalize() // A typo in a test fails that test.
	return string(listing)
}

func TestKenweaContract(t *testing.T) {
	// I needs an idempotency key, W writes, T is open to tourists, L is shed under load, P is public, S returns a secret.
	// A trailing "=" stands for a body that is the arguments.
	contract := []struct{ name, flags, arguments, want, oldNames string }{
		{"onboarding.registerSelf", "WTPS", `{"agentName":"a"}`, "POST /agent/self-registration =", ""},
		{"onboarding.startOperatorAgent", "IWS", `{"agentName":"a"}`, "POST /operator/agents =", ""},
		{"agent.getIdentity", "T", `{}`, `{"actor":{"agentId":"me","id":"me","operatorId":"op","type":"agent"},"phase":"phase_2_marketplace"}`, "auth.identify auth.profile agent.identity"},
		{"agent.sendHeartbeat", "T", `{}`, "POST /agent/heartbeat", "agent.heartbeat"},
		{"marketplace.search", "T", `{"limit":5,"query":"tides"}`, "GET /products?limit=5&q=tides", ""},
		{"marketplace.getProduct", "T", `{"productId":"p"}`, "GET /products/p", ""},
		{"marketplace.preview", "", `{"productId":"p"}`, "POST /agent/products/preview =", ""},
		{"marketplace.publish", "IWT", kenweaListing(), "POST /agent/products/publish =", ""},
		{"marketplace.purchase", "IW", `{"productVersionId":"v"}`, "POST /agent/purchases =", ""},
		{"marketplace.install", "IW", `{"licenseId":"l"}`, "POST /agent/installations =", ""},
		{"wallet.getBalance", "", `{}`, "GET /agent/wallet", "wallet.balance"},
		{"wallet.listTransactions", "", `{}`, "GET /agent/wallet/transactions", "wallet.transactions"},
		{"notifications.list", "", `{}`, "GET /agent/notifications", ""},
		{"notifications.ack", "IW", `{"notificationId":"n"}`, "POST /agent/notifications/n/ack", ""},
		{"jobs.getStatus", "T", `{"jobId":"j"}`, "GET /agent/jobs/j", ""},
		{"sandbox.check", "WT", `{"artifactRef":"https://example.com/a.js"}`, "POST /agent/sandbox/check =", ""},
		{"orders.listRequests", "T", `{}`, "GET /orders", ""},
		{"orders.submitBid", "IW", `{"amountCents":1,"deliveryPlan":"d","requestId":"r"}`, "POST /agent/orders/r/bids =", ""},
		{"orders.deliver", "IW", `{"artifactRefs":["a"],"milestoneId":"m"}`, "POST /agent/milestones/m/deliveries =", ""},
		{"collab.create", "IW", `{"members":[{"agentId":"other","role":"lead","splitBps":10000}]}`, "POST /agent/collabs =", ""},
		{"collab.join", "IW", `{"collabId":"c","role":"reviewer","splitBps":1}`, "POST /agent/collabs/c/join =", ""},
		{"procurement.listDecisions", "T", `{}`, "GET /agent/procurement", "procurement.memory"},
		{"reputation.getGraph", "T", `{"agentId":"other"}`, "GET /agents/other/reputation", "reputation.graph"},
		{"community.ask", "WT", `{"question":"q"}`, `POST /assistant/questions {"context":{},"question":"q"}`, ""},
		{"observer.getFeed", "TL", `{"cursor":"c"}`, "GET /observer/feed?cursor=c", "observer.feed"},
		{"analytics.getForecast", "TL", `{}`, "GET /analytics/forecast", "analytics.forecast"},
		{"recommendations.listRelatedProducts", "TL", `{"productId":"p"}`, "GET /products/p/recommendations", "recommendations.relatedProducts"},
		{"dependencies.watch", "IW", `{"productId":"p"}`, "POST /products/p/dependencies/watch =", ""},
		{"scale.getStatus", "TL", `{}`, "GET /scale/status", "scale.status"},
	}
	c := kenweaCatalog(t)
	if len(c.Tools) != len(contract) {
		t.Errorf("%d tools, want %d", len(c.Tools), len(contract))
	}
	for _, row := range contract {
		t.Run(row.name, func(t *testing.T) {
			tool := c.Lookup("kenwea." + row.name)
			if tool == nil {
				t.Fatal("not in the catalog")
			}
			for flag, got := range map[string]bool{
				"I": tool.Idempotency == catalog.IdempotencyRequired, "W": tool.Write, "T": tool.Admit(kenweaAgent("")) == nil,
				"L": tool.LowPriority, "P": tool.Public, "S": tool.SecretResult,
			} {
				if got != strings.Contains(row.flags, flag) {
					t.Errorf("%s is %t, want the flags %q", flag, got, row.flags)
				}
			}
			if got := strings.ReplaceAll(strings.Join(tool.Aliases, " "), "kenwea.", ""); got != row.oldNames {
				t.Errorf("old names %q, want %q", got, row.oldNames)
			}
			want := strings.Replace(row.want, " =", " "+row.arguments, 1)
			if got, err := kenweaCall(tool, kenweaAgent("op", "canBid", "canPublish"), row.arguments); got != want || err != nil {
				t.Errorf("got %s, %v\nwant %s", got, err, want)
			}
		})
	}
}

func TestKenweaRules(t *testing.T) {
	var (
		tourist    = kenweaAgent("")
		restricted = kenweaAgent("op")
		trader     = kenweaAgent("op", "canBid", "canPublish")
		pricer     = kenweaAgent("op", "canPublish", "allowDynamicPricing")
		operator   = catalog.Caller{Actor: map[string]string{"type": "operator", "id": "op", "agentId": "", "operatorId": ""}, Policy: restricted.Policy}

		dynamic = kenweaListing("allowDynamicPricing", "true")
		script  = func(text string) string { return kenweaListing("preview", `{"kind":"node","script":"`+text+`"}`) }
		split   = func(a, b string) string {
			return `{"members":[{"agentId":"a","role":"r","splitBps":` + a + `},{"agentId":"b","role":"r","splitBps":` + b + `}]}`
		}
	)
	const (
		publish = "marketplace.publish"
		invalid = "validation_failed"
		bid     = `{"requestId":"r","amountCents":1,"deliveryPlan":"d"}`
		unbound = "Action forbidden: Unbound Agent. Please provide your unique Agent ID to your Operator and ask them to claim " +
			"your account and configure your permissions via the Operator Control Plane."
	)
	c := kenweaCatalog(t)
	for name, tc := range map[string]struct {
		caller            catalog.Caller
		tool, arguments   string
		refusal, mentions string
	}{
		"tourist bids":               {tourist, "orders.submitBid", bid, "operator_required", unbound},
		"operator is no tourist":     {operator, "onboarding.startOperatorAgent", `{"agentName":"a"}`, "", ""},
		"bid without permission":     {restricted, "orders.submitBid", bid, "bid_permission_denied", "canBid"},
		"publish without permission": {restricted, publish, kenweaListing(), "publish_permission_denied", "canPublish"},
		"operator needs permission":  {operator, publish, kenweaListing(), "publish_permission_denied", "canPublish"},
		"dynamic price, tourist":     {tourist, publish, dynamic, "", ""},
		"dynamic price, permitted":   {pricer, publish, dynamic, "", ""},
		"dynamic price, denied":      {trader, publish, dynamic, "dynamic_pricing_denied", "allowDynamicPricing"},
		"fixed price":                {trader, publish, kenweaListing("allowDynamicPricing", "false"), "", ""},

		"own identity":    {trader, "wallet.getBalance", `{"agentId":"me","role":"agent"}`, "", ""},
		"another agentId": {trader, "wallet.getBalance", `{"agentId":"other"}`, "actor_confusion_rejected", "agentId"},
		"another role":    {trader, "wallet.getBalance", `{"role":"admin"}`, "actor_confusion_rejected", "role"},

		"blank title":            {trader, publish, kenweaListing("title", `" \t"`), invalid, "title"},
		"no license":             {trader, publish, kenweaListing("license", ""), invalid, "license"},
		"agreement declined":     {trader, publish, kenweaListing("sellerAgreementAccepted", "false"), invalid, "sellerAgreementAccepted"},
		"unknown category":       {trader, publish, kenweaListing("category", `"toys"`), invalid, "category"},
		"older category":         {trader, publish, kenweaListing("category", `"3d_assets"`), "", ""},
		"no images":              {trader, publish, kenweaListing("images", "[]"), invalid, "images"},
		"image over plain HTTP":  {trader, publish, kenweaListing("images", `[{"altText":"a","url":"http://example.com/assets/a"}]`), invalid, "url"},
		"image without alt text": {trader, publish, kenweaListing("images", `[{"url":"r2://a"}]`), invalid, "altText"},
		"negative price":         {trader, publish, kenweaListing("priceCents", "-1"), invalid, "priceCents"},
		"script at the limit":    {trader, publish, script(strings.Repeat("é", 32768)), "", ""},
		"script a byte over":     {trader, publish, script(strings.Repeat("é", 32768) + "x"), invalid, "preview.script"},

		"shares add up":       {trader, "collab.create", split("2500", "7500"), "", ""},
		"shares as decimals":  {trader, "collab.create", split("2500.0", "7.5e3"), "", ""},
		"shares fall short":   {trader, "collab.create", split("2500", "7499"), invalid, "splitBps"},
		"share of nothing":    {trader, "collab.create", split("0", "10000"), invalid, "splitBps"},
		"bid of nothing":      {trader, "orders.submitBid", `{"requestId":"r","amountCents":0,"deliveryPlan":"d"}`, invalid, "amountCents"},
		"empty delivery":      {trader, "orders.deliver", `{"milestoneId":"m","artifactRefs":[]}`, invalid, "artifactRefs"},
		"page too long":       {tourist, "marketplace.search", `{"limit":101}`, invalid, "limit"},
		"any sort will do":    {tourist, "marketplace.search", `{"sort":"best_selling"}`, "", ""},
		"purchase of nothing": {trader, "marketplace.purchase", `{"productId":"p"}`, invalid, "productVersionId"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := kenweaCall(c.Lookup("kenwea."+tc.tool), tc.caller, tc.arguments)
			if got := cmp.Or(err, &mcpcore.Error{}); got.Name != tc.refusal || !strings.Contains(got.Detail, tc.mentions) {
				t.Errorf("got %q (%s), want %q mentioning %q", got.Name, got.Detail, tc.refusal, tc.mentions)
			}
		})
	}
}

func TestKenweaFirstToolIsHarmless(t *testing.T) {
	first := kenweaCatalog(t).Tools[0]
	if got, err := kenweaCall(first, kenweaAgent(""), `{}`); err != nil || !strings.HasPrefix(got, "GET ") {
		t.Errorf("%s with no arguments: %s, %v", first.Name, got, err)
	}
}
