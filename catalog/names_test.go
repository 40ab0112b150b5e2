package catalog_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"mcpgate/catalog"
)

func TestWithPrefix(t *testing.T) {
	plain := shop(t).Catalog
	c, err := plain.WithPrefix("eu_")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(plain.Tools, c.Tools, cmpopts.IgnoreUnexported(catalog.Tool{}), cmpopts.IgnoreFields(catalog.Tool{}, "Name", "Aliases")); diff != "" {
		t.Error(diff)
	}
	search, order := c.Lookup("eu_shop_find"), c.Lookup("eu_shop.order")
	if search != c.Tools[0] || c.Lookup("shop.search") != nil || plain.Tools[0].Aliases[0] != "shop.find" {
		t.Error("only the new catalog should have the prefixed names, and only those")
	}
	if got := string(search.Definition(true, true)); !strings.HasPrefix(got, `{"name":"eu_shop_search","description":"Find things for shop_order.`) {
		t.Errorf("got %s", got)
	}
	if order.Admit(catalog.Caller{}) == nil || refusal(order, `{}`) == "" {
		t.Error("the access rules or the schema were lost")
	}
	// One key must not replay a call to another source's tool of the same name.
	a, _ := order.Read(jsontext.Value(`{}`))
	if order.Fingerprints(order.Name, a).Normalized == plain.Lookup("shop.order").Fingerprints("shop.order", a).Normalized {
		t.Error("the prefix is not part of the fingerprint")
	}

	if same, _ := plain.WithPrefix(""); same != plain {
		t.Error("an empty prefix made another catalog")
	}
	if _, err := plain.WithPrefix(strings.Repeat("a", 120)); err == nil {
		t.Error("a name of over 128 bytes was accepted")
	}
}

func TestMatch(t *testing.T) {
	for pattern, want := range map[string]bool{
		"time_get.now": true, "time.get_now": true, "*": true, "time_*": true, "*now": true, "t*get*w": true, "time_get.now*": true,
		"": false, "time": false, "Time_*": false, "*get": false, "time_get*get.now": false, "*now*now": false, "time_???.now": false,
	} {
		if catalog.Match(pattern, "time_get.now") != want {
			t.Errorf("%q: want %t", pattern, want)
		}
	}
}
