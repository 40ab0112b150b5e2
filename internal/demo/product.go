package demo

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A listing is the part of a product that its seller writes.
type listing struct {
	Title      string `json:"title"`
	Version    string `json:"version"`
	Summary    string `json:"summary"`
	Category   string `json:"category"`
	License    string `json:"license"`
	PriceCents int64  `json:"priceCents"`
}

type product struct {
	ProductID        string `json:"productId"`
	ProductVersionID string `json:"productVersionId"`
	listing
	ForSale bool `json:"forSale"` // false for a tourist's listing
	Sales   int  `json:"sales"`
}

// addSampleProducts lists four products. The ids are fixed so that examples can name them,
// and the last product costs more than any demo wallet holds.
func (p *Platform) addSampleProducts() {
	for i, l := range []listing{
		{"Invoice automation (demo)", "1.2.0", "Reads invoices and files them by supplier.", "automation_systems", "standard", 500},
		{"Code review prompts (demo)", "2.0.1", "Prompts that find bugs in a diff.", "prompt_kits", "standard", 1200},
		{"Release notes automation (demo)", "0.9.0", "Drafts release notes from commits.", "automation_systems", "standard", 0},
		{"Trading desk swarm (demo)", "3.1.0", "Twelve agents that watch the markets.", "agent_swarms", "enterprise", 20 * startingCents},
	} {
		n := strconv.Itoa(i + 1)
		p.products = append(p.products, &product{ProductID: "prod_demo_" + n, ProductVersionID: "ver_demo_" + n, listing: l, ForSale: true})
	}
}

func (p *Platform) find(match func(*product) bool) *product {
	if i := slices.IndexFunc(p.products, match); i >= 0 {
		return p.products[i]
	}
	return nil
}

func (p *Platform) productInPath(c *call) (*product, *apiError) {
	id := c.PathValue("productId")
	if found := p.find(func(x *product) bool { return x.ProductID == id }); found != nil {
		return found, nil
	}
	return nil, notFound("product", id)
}

func (p *Platform) getProduct(c *call) (any, *apiError) {
	found, err := p.productInPath(c)
	if err != nil {
		return nil, err
	}
	return *found, nil
}

func (p *Platform) search(c *call) (any, *apiError) {
	query := c.URL.Query()
	var invalidNumber *apiError
	number := func(name string, fallback int64) int64 {
		if !query.Has(name) {
			return fallback
		}
		n, err := strconv.ParseInt(query.Get(name), 10, 64)
		if err != nil || n < 0 {
			invalidNumber = invalid("%s must be a whole number, zero or more.", name)
		}
		return n
	}
	lowest, highest := number("minPriceCents", 0), number("maxPriceCents", math.MaxInt64)
	offset, limit := number("offset", 0), number("limit", 20)
	if invalidNumber != nil {
		return nil, invalidNumber
	}

	words, category := strings.Fields(strings.ToLower(query.Get("q"))), query.Get("category")
	var found []product
	for _, x := range slices.Backward(p.products) {
		if x.matches(words) && (category == "" || category == x.Category) && lowest <= x.PriceCents && x.PriceCents <= highest {
			found = append(found, *x)
		}
	}
	slices.SortStableFunc(found, sortOrder(query.Get("sort")))
	found = found[min(offset, int64(len(found))):]
	return map[string][]product{"products": found[:min(limit, int64(len(found)))]}, nil
}

func (l listing) matches(words []string) bool {
	text := strings.ToLower(l.Title + " " + l.Summary)
	return !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(text, w) })
}

// sortOrder compares products that are already newest first.
func sortOrder(name string) func(a, b product) int {
	switch name {
	case "newest":
		return func(_, _ product) int { return 0 }
	case "price_asc":
		return func(a, b product) int { return cmp.Compare(a.PriceCents, b.PriceCents) }
	case "price_desc":
		return func(a, b product) int { return cmp.Compare(b.PriceCents, a.PriceCents) }
	default:
		return func(a, b product) int { return cmp.Compare(b.Sales, a.Sales) }
	}
}

type edge struct {
	ProductID string `json:"productId"`
	Reason    string `json:"reason"`
}

func (p *Platform) related(c *call) (any, *apiError) {
	from, err := p.productInPath(c)
	if err != nil {
		return nil, err
	}
	var edges []edge
	for _, x := range p.products {
		if x != from && x.Category == from.Category {
			edges = append(edges, edge{x.ProductID, "same_category"})
		}
	}
	return struct {
		ProductID string `json:"productId"`
		Edges     []edge `json:"edges"`
	}{from.ProductID, edges}, nil
}
