// Package catalog holds tools as data. [Load] reads a catalog in the format of
// docs/catalog.md, and each of its tools then takes a call through four steps:
// [Tool.Admit], [Tool.Read], [Tool.Check], and [Tool.Request] or [Tool.Answer].
//
// A loaded catalog never changes, and is safe for concurrent use.
package catalog

import (
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/yamlfile"
	"mcpgate/mcpcore"
)

// A Catalog is the tools of one endpoint.
type Catalog struct {
	Name, Instructions string
	// Tools are in the order of the file.
	Tools []*Tool
	// Needs are the attributes of a caller that its lines read.
	Needs []Need

	spellings map[string]*Tool
	dotted    bool // some name is not portable
}

// Lookup finds a tool by its name, an alias, or the portable spelling of
// either. It returns nil if there is none.
func (c *Catalog) Lookup(name string) *Tool { return c.spellings[name] }

// PortableName spells a name for hosts that refuse dots. Both spellings can be called.
func PortableName(name string) string { return strings.ReplaceAll(name, ".", "_") }

// A Caller is what rules know of whoever calls. The zero value is anonymous.
type Caller struct {
	Actor  map[string]string
	Policy map[string]bool
}

// A Tool is one entry of a catalog, with its defaults filled in.
type Tool struct {
	Name, Title, Description string
	Aliases                  []string
	// Route is as the catalog writes it, and empty for a local tool.
	Route                                    string
	Public, Write, LowPriority, SecretResult bool
	Idempotency                              Idempotency
	Timeout                                  time.Duration
	Quotas                                   []Quota
	// Access names the rules that decide who may call the tool.
	Access []string
	// Scopes are the OAuth scopes that a caller must hold.
	Scopes   []string
	Mirrored []mcpcore.MirroredArgument
	// Headers names the request headers that arguments fill, in lower case.
	Headers []string

	schema        *jsonschema.Schema
	shape         shape
	guarded       selection // names beside the declared ones that must be spelt exactly
	synonyms      []synonym
	defaults      object
	identities    []identity
	access, rules []rule
	route         *route
	answer        *expression

	input            *yamlfile.Node // until the definitions are rendered
	hints            hints
	listed, portable jsontext.Value
}

// Local reports whether the tool is answered without an upstream.
func (t *Tool) Local() bool { return t.answer != nil }

// Idempotency says whether calls to a tool carry an idempotency key.
type Idempotency string

// The values of a tool's idempotency field.
const (
	IdempotencyNone     Idempotency = "none"
	IdempotencyOptional Idempotency = "optional"
	IdempotencyRequired Idempotency = "required"
)
