package catalog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/maypok86/otter/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/jsontree"
	"mcpgate/internal/printable"
	"mcpgate/internal/violation"
)

const (
	// maxSubschemas bounds the time to compile a schema, which grows with their square.
	maxSubschemas = 3000
	// maxPathSteps bounds the compiler's errors: one for each invalid value, with its path.
	maxPathSteps = 200_000
	// maxCompiledBytes bounds the compiled schemas of all servers together.
	maxCompiledBytes = 32 << 20
)

var errTooLarge = errors.New("the schema has too many parts")

// A serverSchema is the input schema of an MCP server's tool. Compiled, it can be
// a hundred times as large. So a catalog holds the text, and compiledSchemas the rest.
type serverSchema struct {
	text jsontext.Value
	hash [sha256.Size]byte
}

func newServerSchema(text jsontext.Value) *serverSchema {
	return &serverSchema{text, sha256.Sum256(text)}
}

// A compiledSchema is ready to check calls, unless it has an error.
type compiledSchema struct {
	schema *jsonschema.Schema
	shape  shape
	err    error
	bytes  int // an estimate
}

// compiledSchemas is shared, because each caller may have its own copy of a list.
var compiledSchemas = otter.Must(&otter.Options[[sha256.Size]byte, compiledSchema]{
	MaximumWeight: maxCompiledBytes,
	Weigher:       func(_ [sha256.Size]byte, c compiledSchema) uint32 { return uint32(1024 + c.bytes) }, //nolint:gosec // compileServerSchema bounds it
	Executor:      func(evict func()) { evict() },
})

func (s *serverSchema) compiled() compiledSchema {
	load := func(context.Context, [sha256.Size]byte) (compiledSchema, error) {
		return compileServerSchema(s.text), nil
	}
	c, err := compiledSchemas.Get(context.Background(), s.hash, otter.LoaderFunc[[sha256.Size]byte, compiledSchema](load))
	if err != nil {
		return compiledSchema{err: err}
	}
	return c
}

// schemaFor returns the schema that checks these arguments. It returns nil if that
// is left to an MCP server: its schema does not compile, or would take too long.
func (t *Tool) schemaFor(values object) (*jsonschema.Schema, shape) {
	if t.server == nil {
		return t.schema, t.shape
	}
	if c := t.server.compiled(); c.err == nil && affordable(c.schema, values) {
		return c.schema, c.shape
	}
	return nil, nil
}

// declared returns the tool's schema, whatever it costs to apply. It is nil if it does not compile.
func (t *Tool) declared() (*jsonschema.Schema, shape) {
	if t.server == nil {
		return t.schema, t.shape
	}
	c := t.server.compiled()
	return c.schema, c.shape
}

func compileServerSchema(text jsontext.Value) compiledSchema {
	return compileBounded(text, maxSubschemas, &patternCompiler{compiled: map[string]*serverPattern{}})
}

func compileBounded(text jsontext.Value, maxSubschemas int, patterns *patternCompiler) compiledSchema {
	document, _ := jsontree.Decode(text) // readDefinition has checked it
	var size schemaSize
	size.add(document, 0)
	if size.schemas > maxSubschemas || size.pathSteps > maxPathSteps {
		return compiledSchema{err: errTooLarge}
	}
	root, err := compileInput(document, patterns.compile)
	if err != nil {
		return compiledSchema{err: errors.New(printable.Cut(compileProblem(err), 300))}
	}

	c := compiledSchema{schema: root, bytes: 4*len(text) + 64*patterns.size}
	all, parents := reachable(root)
	for _, s := range all {
		if s.DynamicRef != nil || s.RecursiveRef != nil { // affordable cannot tell where these lead
			return compiledSchema{err: errors.New("the schema has a dynamic reference")}
		}
		c.bytes += 768 + 2*len(s.Location)
	}
	if c.bytes > maxCompiledBytes/2 {
		return compiledSchema{err: errors.New("the schema takes too much memory")}
	}
	relax(all, parents)
	c.shape = shapeOf(root)

	sample := object{}
	for _, name := range c.shape.names() {
		sample[name] = nil
	}
	if !affordable(root, sample) {
		return compiledSchema{err: errors.New("the schema refers to itself without end, or takes too long to check")}
	}
	return c
}

// A schemaSize measures what compiling a document costs.
type schemaSize struct {
	// schemas counts the values that are schemas, or that a $ref could use as one.
	schemas int
	// pathSteps is the sum of all values' depths.
	pathSteps int
}

func (s *schemaSize) add(value any, depth int) {
	s.pathSteps += depth
	switch value := value.(type) {
	case bool:
		s.schemas++
	case []any:
		for _, item := range value {
			s.add(item, depth+1)
		}
	case object:
		s.schemas++
		for _, member := range value {
			s.add(member, depth+1)
		}
	}
}

func compileProblem(err error) string {
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return fmt.Sprintf("the schema needs %q, which is never fetched", outside.URL)
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		for _, v := range violation.List(invalid.Err, 1) {
			return violation.Field(append([]string{"inputSchema"}, v.Path...)) + " " + v.Problem
		}
	}
	return strings.ReplaceAll(err.Error(), inputURL, "")
}

// reachable lists the schemas that checking a value may apply, and those that apply each.
func reachable(root *jsonschema.Schema) (all []*jsonschema.Schema, parents map[*jsonschema.Schema][]*jsonschema.Schema) {
	all, parents = append(all, root), map[*jsonschema.Schema][]*jsonschema.Schema{root: nil}
	for i := 0; i < len(all); i++ {
		s := all[i]
		children := slices.Concat(inPlace(s), tuple(s), forAnyItem(s), forOtherMembers(s),
			slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)), schemasAmong(s.PropertyNames))
		for _, child := range children {
			if _, seen := parents[child]; !seen {
				all = append(all, child)
			}
			parents[child] = append(parents[child], s)
		}
	}
	return all, parents
}

// relax keeps a pattern that matches too much from refusing a valid call, as it
// would under not or oneOf. It removes only the keywords that depend on one.
func relax(all []*jsonschema.Schema, parents map[*jsonschema.Schema][]*jsonschema.Schema) {
	inexact := map[*jsonschema.Schema]bool{}
	var mark func(*jsonschema.Schema)
	mark = func(s *jsonschema.Schema) {
		if !inexact[s] {
			inexact[s] = true
			for _, parent := range parents[s] {
				mark(parent)
			}
		}
	}
	for _, s := range all {
		if p, ok := s.Pattern.(*serverPattern); ok && !p.exact() {
			mark(s)
		}
		for pattern := range s.PatternProperties {
			if p, ok := pattern.(*serverPattern); ok && !p.exact() {
				delete(s.PatternProperties, pattern)
				s.AdditionalProperties = nil
				mark(s)
			}
		}
	}
	for s := range inexact {
		s.UnevaluatedProperties, s.UnevaluatedItems, s.MaxContains = nil, nil, nil
		if inexact[s.Not] {
			s.Not = nil
		}
		if inexact[s.If] {
			s.If, s.Then, s.Else = nil, nil, nil
		}
		if slices.ContainsFunc(s.OneOf, func(branch *jsonschema.Schema) bool { return inexact[branch] }) {
			s.AllOf = append(s.AllOf, &jsonschema.Schema{Location: s.Location, DraftVersion: s.DraftVersion, AnyOf: s.OneOf})
			s.OneOf = nil
		}
	}
}
