package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/plan"
	"mcpgate/mcpcore"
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
	// Introduce returns a struct whose fields join what a tenant is told of itself, or nil. After a
	// signup the caller is the new tenant, with its own key. A failure then costs only the part's fields.
	Introduce func(ctx context.Context, caller *Caller, on Occasion) (any, error)
	// Leave ends what must not outlive a tenant that is offboarded or erased, such as its subscription.
	// It may be repeated, and the tenant may be disabled by then. A failure is tried again.
	Leave func(ctx context.Context, tenant string) error
	// Probes are checks of the components on the status page, by name: exec, billing or claim. Each must be cheap.
	// A part that is switched off has none.
	Probes map[string]func(ctx context.Context) error
}

// An Occasion is a result that tells a tenant of itself.
type Occasion int

// The occasions.
const (
	OnSignup Occasion = iota
	OnOnboarding
	OnWhoami
)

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

// Usage returns a tenant's use of the quotas of all parts.
func (p *Parts) Usage(ctx context.Context, tenant string) (all []plan.Use, _ error) {
	for _, part := range p.All {
		if part.Usage == nil {
			continue
		}
		uses, err := part.Usage(ctx, tenant)
		if err != nil {
			return nil, err
		}
		all = append(all, uses...)
	}
	return all, nil
}

// Introduce returns one object with the fields of all parts. With an error, it has those of the parts that did not fail.
func (p *Parts) Introduce(ctx context.Context, caller *Caller, on Occasion) (_ jsontext.Value, failures error) {
	var object mcpcore.Object
	for _, part := range p.All {
		if part.Introduce == nil {
			continue
		}
		fields, err := part.Introduce(ctx, caller, on)
		var encoded []byte
		if err == nil && fields != nil {
			encoded, err = json.Marshal(fields, resultOptions)
		}
		if failures = errors.Join(failures, err); err == nil && fields != nil {
			for name, value := range mcpcore.Members(encoded) {
				object.Add(string(name), value)
			}
		}
	}
	return object.JSON(), failures
}

// Leave tells each part, in order, that a tenant is leaving. It stops at the first failure.
func (p *Parts) Leave(ctx context.Context, tenant string) error {
	for _, part := range p.All {
		if part.Leave == nil {
			continue
		}
		if err := part.Leave(ctx, tenant); err != nil {
			return err
		}
	}
	return nil
}
