// Package catalog holds tools as data. [New] builds a catalog from a [Spec], and
// package catalogfile reads a Spec from the YAML of docs/catalog.md. [FromServer]
// builds one from the list of an MCP server.
//
// A call passes through [Tool.Admit], [Tool.Read], [Tool.Fix] and [Tool.Check]. It ends with
// [Tool.Request] for a REST tool, [Tool.Answer] for a local one, or
// [Arguments.JSON] for a tool that its source calls in some other way.
//
// A catalog never changes after it is built, and is safe for concurrent use.
package catalog

import (
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/mcpcore"
)

// A Catalog is the tools of one source.
type Catalog struct {
	Name, Instructions string
	// Tools are in the order of the spec.
	Tools []*Tool

	byName        map[string]*Tool
	hasDottedName bool
	prefix        string // of every name, but not of the names in descriptions
	attributes    []Attribute
	matched       selectorSet
}

// An Attribute is an attribute of the [Caller] that an expression reads.
type Attribute struct {
	// Variable is "actor" or "policy".
	Variable, Name string
	// Path locates the expression.
	Path Path
}

// Attributes lists what the catalog's expressions read about the caller, and
// what authentication must therefore supply.
func (c *Catalog) Attributes() []Attribute { return c.attributes }

// Lookup finds a tool by its name, an alias, or the portable spelling of
// either. It returns nil if there is none.
func (c *Catalog) Lookup(name string) *Tool { return c.byName[name] }

// PortableName replaces the dots in a name with underscores, for hosts that
// refuse dots. A tool can be called by either spelling.
func PortableName(name string) string { return strings.ReplaceAll(name, ".", "_") }

// A Caller holds the attributes that rules can read. The zero value is anonymous.
type Caller struct {
	Actor  map[string]string
	Policy map[string]bool
	// Sparse makes an attribute that Actor lacks read as "". Otherwise reading one is an error.
	Sparse bool
}

// A Tool is one entry of a catalog, with its defaults filled in.
type Tool struct {
	Name, Title, Description string
	Aliases                  []string
	// UpstreamName is the tool's name at its MCP server. It is empty for other tools.
	UpstreamName string
	// Route is the method and the path pattern. It is empty unless this is a REST tool.
	Route                                    string
	Public, Write, LowPriority, SecretResult bool
	Idempotency                              Idempotency
	Timeout                                  time.Duration
	Quotas                                   []Quota
	// Access names the rules that decide who may call the tool.
	Access []string
	// Scopes are the OAuth scopes that a caller must hold.
	Scopes []string
	// Mirrored lists the arguments that clients repeat in headers, by x-mcp-header.
	Mirrored []mcpcore.MirroredArgument
	// Headers names the request headers that arguments fill, in lower case.
	Headers []string
	// Response says how a REST tool's responses are asked for and read.
	Response Response
	// Tags group tools, for overrides to match.
	Tags []string

	// Filters take fields out of results.
	Filters []Filter
	// MaxResultBytes is the size to which a result is shortened, or 0 for none.
	MaxResultBytes int
	// Approvers, if there are any, make a call wait for a person who satisfies them all.
	Approvers []*Condition
	// AuditedArguments names the arguments whose values go in the audit line.
	AuditedArguments []string
	// ExactArguments turns off the conversion of arguments, and APIChecksBody the checks of a body's schema.
	ExactArguments, APIChecksBody bool
	// Pinned is set if the tool's definition is the one in the lock file.
	Pinned bool

	schema        *jsonschema.Schema
	shape         shape
	cost          inputCost
	guarded       selection // undeclared names whose letter case must also match exactly
	synonyms      []Synonym
	defaults      object
	identities    []identity
	access, rules []rule
	route         *route
	answer        *expression

	// Overrides set these.
	required    []rule
	fixed       []*FixedArgument
	renamedFrom string

	// server takes the place of schema and shape for an MCP server's tool, which may
	// declare arguments of its own under the names of the gateway's.
	server            *serverSchema
	ownsKey, ownsMeta bool
	serverChecks      bool // see [Tool.leftToServer]
	unlisted          bool // its server has given no definition

	input            jsontext.Value // as a catalog gives it
	annotations      Annotations    // likewise
	hints            hints
	listed, portable jsontext.Value
	modernOutput     bool // its outputSchema is not of type object, which legacy clients demand
}

// Local reports whether the tool computes its result without an upstream.
func (t *Tool) Local() bool { return t.answer != nil }

// Idempotency says whether calls to a tool carry an idempotency key.
type Idempotency string

// The values of a tool's idempotency field.
const (
	IdempotencyNone     Idempotency = "none"
	IdempotencyOptional Idempotency = "optional"
	IdempotencyRequired Idempotency = "required"
)
