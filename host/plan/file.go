package plan

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"mcpgate/internal/violation"
	"mcpgate/internal/yamlfile"
)

//go:embed plans.schema.json
var schema []byte

var format = yamlfile.NewFormat(schema)

// A Set is the plans of one host.
type Set struct {
	// All starts with free and pro.
	All []*Plan
	// Default is the plan of a new tenant, and of one whose plan no longer exists.
	Default *Plan
	// ConcurrentCallsPerHost caps the sandboxed and http calls of all tenants on one replica.
	ConcurrentCallsPerHost int64
}

// Find returns the plan of a name, or nil.
func (s *Set) Find(name string) *Plan {
	if i := slices.IndexFunc(s.All, func(p *Plan) bool { return p.Name == name }); i >= 0 {
		return s.All[i]
	}
	return nil
}

// Of returns the plan of a tenant, by the name that is stored with it.
func (s *Set) Of(name string) *Plan { return cmp.Or(s.Find(name), s.Default) }

// Names lists the plans for a message.
func (s *Set) Names() string {
	names := make([]string, len(s.All))
	for i, p := range s.All {
		names[i] = p.Name
	}
	return strings.Join(names, ", ")
}

// Load returns the built-in plans, as changed by the file at a path, if that is not empty.
func Load(path string) (*Set, error) {
	set := &Set{All: []*Plan{Free(), Pro()}, ConcurrentCallsPerHost: 20}
	set.Default = set.All[0]
	if path == "" {
		return set, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the plan file: %w", err)
	}
	file := yamlfile.Parse(path, data)
	file.Validate(format)

	// Free and pro come first, so that another plan extends them as changed, wherever it stands.
	plans := file.Root.Get("plans")
	for _, builtin := range set.All {
		builtin.change(plans.Get(builtin.Name))
		plans.Get(builtin.Name).Get("extends").Mistakef("%s is built in, and extends nothing; remove this line", builtin.Name)
	}
	for _, node := range plans.Members() {
		if set.Find(node.Key) == nil {
			base := set.named(node.Get("extends"))
			added := &Plan{Name: node.Key, Price: base.Price, Network: base.Network, Limits: maps.Clone(base.Limits)}
			added.change(node)
			set.All = append(set.All, added)
		}
	}
	set.Default = set.named(file.Root.Get("default"))
	set.ConcurrentCallsPerHost = cmp.Or(integer(file.Root.Get("concurrent_calls_per_host")), set.ConcurrentCallsPerHost)
	return set, file.Err()
}

// named returns the plan that a node names, or free if the node is absent.
func (s *Set) named(name *yamlfile.Node) *Plan {
	found := s.Find(name.Text())
	if found == nil {
		name.Mistakef("%q is not one of the plans: %s", name.Text(), s.Names())
	}
	return cmp.Or(found, s.All[0])
}

// settings are what a plan has in the file beside its quotas.
var settings = []string{"extends", "network", "price_usd_month", "included_calls_month", "price_usd_call"}

func (p *Plan) change(node *yamlfile.Node) {
	for _, member := range node.Members() {
		switch member.Key {
		case "extends":
		case "network":
			p.Network = member.Bool(p.Network)
		case "price_usd_month":
			p.USDPerMonth = number(member)
		case "included_calls_month":
			p.IncludedCalls = integer(member)
		case "price_usd_call":
			p.USDPerCall = number(member)
		default:
			p.changeQuota(member)
		}
	}
}

func (p *Plan) changeQuota(member *yamlfile.Node) {
	if _, known := p.Limits[Quota(member.Key)]; known {
		p.Limits[Quota(member.Key)] = integer(member)
		return
	}
	names := slices.Clone(settings)
	for _, quota := range slices.Sorted(maps.Keys(p.Limits)) {
		names = append(names, string(quota))
	}
	member.Mistakef("%s is not a quota; use %s", member.Key, cmp.Or(violation.SimilarName(member.Key, names), "one of "+strings.Join(names, ", ")))
}

// number is zero for a node that is absent, or that the schema has refused.
func number(node *yamlfile.Node) float64 {
	value, _ := strconv.ParseFloat(string(node.JSON()), 64)
	return value
}

// integer is exact, since the schema allows none over 2^53.
func integer(node *yamlfile.Node) int64 { return int64(number(node)) }
