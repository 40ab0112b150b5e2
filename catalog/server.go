package catalog

import (
	"cmp"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/jsontree"
	"mcpgate/mcpcore"
)

// A Flaw is something wrong with one of an MCP server's tools. Its texts are
// printable and short.
type Flaw struct {
	Tool, Problem string
	// Withheld is set if the tool was left out of the catalog.
	Withheld bool
}

// FromServer builds a catalog from the entries of an MCP server's tools/list.
func FromServer(prefix string, definitions []jsontext.Value, timeout time.Duration) (*Catalog, []Flaw) {
	c := &Catalog{prefix: prefix, byName: map[string]*Tool{}}
	var flaws []Flaw
	for _, raw := range definitions {
		d := membersOf(raw)
		t := Unlisted(prefix, d.text("name"), timeout)
		if t == nil || c.Lookup(PortableName(t.Name)) != nil {
			flaws = append(flaws, Flaw{mcpcore.Quote(d.text("name")), "its name is invalid, or is used twice", true})
			continue
		}
		t.Title, t.Description = d.text("title"), d.text("description")
		if membersOf(d.get("annotations")).get("readOnlyHint").Kind() == 't' {
			t.Write, t.Idempotency = false, IdempotencyNone
		}
		var errs FieldErrors
		b := builder{schemas: map[string]*jsonschema.Schema{}}
		b.setInput(location{errors: &errs}, t, d.get("inputSchema"))
		t.listed = d.without("execution").with("name", jsontree.Encode(t.Name)).with("inputSchema", t.listedSchema(d.get("inputSchema"))).json()
		t.portable = renamed(t.listed, PortableName(t.Name))
		c.index(t.Name, t)
		c.Tools = append(c.Tools, t)
	}
	return c, flaws
}

var anyArguments = sync.OnceValue(func() *jsonschema.Schema {
	schema, _ := compileInput(object{}) // the empty schema is valid
	return schema
})

// Unlisted returns a tool that its MCP server does not list: a write that takes
// any arguments. Name is without the prefix. It returns nil for an invalid name.
func Unlisted(prefix, name string, timeout time.Duration) *Tool {
	if name == "" || !toolName.MatchString(prefix+name) {
		return nil
	}
	return &Tool{
		Name: prefix + name, UpstreamName: name, Timeout: cmp.Or(timeout, defaultTimeout),
		Write: true, Idempotency: IdempotencyOptional,
		schema: anyArguments(), guarded: selection{keyArgument: {}},
	}
}
