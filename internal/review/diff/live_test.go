package diff

import (
	"testing"

	"mcpgate/internal/review"
	"mcpgate/internal/testkit"
)

func TestAToolThatAnEndpointMayHideIsNotCalledRemoved(t *testing.T) {
	file, err := reader.parse("shop.yaml", []byte(`name: shop
access: {admin: {require: policy.admin}}
tools:
  - {name: open, description: d, route: GET /a}
  - {name: refund, description: d, route: GET /b, access: [admin]}
  - {name: close, description: d, route: GET /c, access: [admin]}`))
	if err != nil {
		t.Fatal(err)
	}
	listing := func(names ...string) review.Listing {
		var tools []review.Definition
		for _, name := range names {
			tools = append(tools, definitionOf(file.tools.catalog.Lookup(name), false))
		}
		return review.NewListing(tools, review.Complete)
	}
	for _, c := range []struct {
		keyed, anonymous review.Listing
		says             []string
	}{
		{listing("open", "refund"), listing("open"), []string{"not compared: close.", "No changes."}},
		{listing(), listing(), []string{"not compared: refund, close.", "open: was removed"}},
		{listing("open"), listing("open", "refund"), []string{"close: was removed"}}, // This endpoint hides nothing from strangers.
	} {
		report, err := compareSides(file, &side{tools: &toolset{listing: c.keyed, anonymous: &c.anonymous}}, "")
		if err != nil {
			t.Fatal(err)
		}
		testkit.Contains(t, report.String(), c.says...)
	}
}
