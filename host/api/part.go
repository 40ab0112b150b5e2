package api

import (
	"context"
	"net/http"
	"slices"
	"time"

	"mcpgate/host/plan"
)

// A Part is all that one feature, such as messages, adds to the host. Every field is optional.
type Part struct {
	Tools []*Tool
	// Pages are served to anyone, by the patterns of [http.ServeMux]. A request's RemoteAddr is the client's.
	Pages  map[string]http.HandlerFunc
	Chores []Chore
	// Usage reports a tenant's use of the part's quotas.
	Usage func(ctx context.Context, tenant string) ([]plan.Use, error)
	// Export adds what a tenant has made to an archive.
	Export func(ctx context.Context, tenant string, to Archive) error
}

// A Chore is work that falls due with time. Every replica runs it, perhaps
// at the same moment, and it must do no work for a tenant that has nothing due.
type Chore struct {
	Name  string
	Every time.Duration
	Run   func(ctx context.Context, now time.Time) error
}

// Pruning returns the chore that deletes what has expired.
func Pruning(what string, run func(ctx context.Context, now time.Time) error) Chore {
	return Chore{Name: "prune " + what, Every: 15 * time.Minute, Run: run}
}

// An Archive takes the files of an export, one at a time. A large collection goes in several, to bound memory.
type Archive interface {
	// Add takes a path with slashes. A tenant's text in it must be escaped with [url.PathEscape].
	Add(path string, content []byte) error
	AddJSON(path string, value any) error
}

// Parts are all of a host's. A part that works on the others gets a pointer, and finds it complete once the host has started.
type Parts struct {
	All []Part
	// byName has every spelling of every tool.
	byName map[string]*Tool
}

// Add is for before the host starts.
func (p *Parts) Add(parts ...Part) {
	if p.byName == nil {
		p.byName = map[string]*Tool{}
	}
	p.All = append(p.All, parts...)
	for _, tool := range p.Tools() {
		for _, name := range tool.Names() {
			p.byName[name] = tool
		}
	}
}

// Tools returns those of all parts, in order.
func (p *Parts) Tools() (tools []*Tool) {
	for _, part := range p.All {
		tools = append(tools, part.Tools...)
	}
	return slices.Clip(tools)
}

// Find returns the tool that answers to a name, or nil.
func (p *Parts) Find(name string) *Tool { return p.byName[name] }
