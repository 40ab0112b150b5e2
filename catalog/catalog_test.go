package catalog_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
)

func TestToolFields(t *testing.T) {
	c := shop(t)
	want := []*catalog.Tool{{
		Name: "shop.search", Description: "Find things for shop.order. Not at shop.example.", Aliases: []string{"shop.find"},
		Route: "GET /things", Public: true, LowPriority: true, Idempotency: catalog.IdempotencyNone, Timeout: time.Minute,
		Quotas:   []catalog.Quota{{Per: catalog.PerAddress, Rate: catalog.Rate{Count: 20, Window: time.Hour}}},
		Mirrored: []mcpcore.MirroredArgument{{Header: "Query", Path: []string{"q"}}},
	}, {
		Name: "shop.order", Title: "Order", Description: "Order things.", Route: "POST /carts/{cart}/orders",
		Write: true, Idempotency: catalog.IdempotencyRequired, Timeout: 5 * time.Second, Access: []string{"member", "buyer"},
	}}
	if diff := cmp.Diff(want, c.Tools[:2], cmpopts.IgnoreUnexported(catalog.Tool{})); diff != "" {
		t.Error(diff)
	}
	for name, want := range map[string]*catalog.Tool{"shop_search": c.Tools[0], "shop.find": c.Tools[0], "shop_find": c.Tools[0], "Shop.search": nil} {
		if c.Lookup(name) != want {
			t.Errorf("Lookup(%q) found the wrong tool", name)
		}
	}
}

func TestDefinition(t *testing.T) {
	c := shop(t)
	for _, test := range []struct {
		tool     string
		portable bool
		want     string
	}{
		{"shop.whoami", false, `{"name":"shop.whoami","description":"Say who is calling.","inputSchema":{"type":"object","properties":{}},` +
			`"annotations":{"readOnlyHint":true,"destructiveHint":false,"idempotentHint":true,"openWorldHint":false}}`},
		{"shop.file", false, `"required":["name"],"additionalProperties":false,"properties":{"name":{"type":"string"},"idempotencyKey":{"description":"Optional`},
		{"shop.file", false, `{"readOnlyHint":false,"destructiveHint":true,"idempotentHint":true,"openWorldHint":true}`},
		{"shop.order", false, `{"readOnlyHint":false,"destructiveHint":true,"idempotentHint":false,"openWorldHint":true}`},
		{"shop.order", false, `"idempotencyKey":{"description":"Required`},
		{"shop.order", true, `"description":"From\nshop_search"`},
		{"shop.search", true, `{"name":"shop_search","description":"Find things for shop_order. Not at shop.example.",`},
	} {
		if got := string(c.Lookup(test.tool).Definition(test.portable, true)); !strings.Contains(got, test.want) {
			t.Errorf("%s\nlacks %s", got, test.want)
		}
	}
}

func TestRate(t *testing.T) {
	for text, want := range map[string]string{
		"1200/m": "1200/m", "20 / Hour": "20/h", "1/min": "1/m", "3/24h": "3/d", "5/10s": "5/10s",
		"": "", "5": "", "0/s": "", "-1/s": "", "1.5/s": "", "5/0s": "", "5/week": "",
	} {
		var rate catalog.Rate
		if err := rate.Set(text); (err != nil) != (want == "") || err == nil && rate.String() != want {
			t.Errorf("%q: got %v, %v; want %q", text, rate, err, want)
		}
	}
}
