package catalog

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/jsontree"
	"mcpgate/internal/violation"
	"mcpgate/mcpcore"
)

const inputURL = "mcpgate:///input"

// input returns the tool's schema, or one that declares no arguments.
func (s ToolSpec) input() jsontext.Value {
	if len(s.Input) == 0 {
		return jsontext.Value(`{"type":"object","properties":{}}`)
	}
	return s.Input
}

// A subschema is an input schema, or a schema inside one.
type subschema struct {
	at location
	members
	// argument is the path of the value that it describes. It is nil unless the
	// subschema is reached through properties alone.
	argument []string
}

// walk lists s and the schemas inside it, in the order in which they are written.
func (s subschema) walk() []subschema {
	all := []subschema{s}
	add := func(at location, schema jsontext.Value, argument []string) {
		all = append(all, subschema{at, jsontree.Members(schema), argument}.walk()...)
	}
	for _, keyword := range s.members {
		at := s.at.field(keyword.Name)
		switch {
		case slices.Contains(schemaMapKeywords, keyword.Name):
			for _, member := range jsontree.Members(keyword.Value) {
				var argument []string
				if s.argument != nil && keyword.Name == "properties" {
					argument = append(slices.Clip(s.argument), member.Name)
				}
				add(at.field(member.Name), member.Value, argument)
			}
		case slices.Contains(schemaListKeywords, keyword.Name) && keyword.Value.Kind() == '[':
			for i, item := range itemsOf(keyword.Value) {
				add(at.index(i), item, nil)
			}
		case slices.Contains(schemaKeywords, keyword.Name):
			add(at, keyword.Value, nil)
		}
	}
	return all
}

// setInput checks and compiles a tool's schema. It leaves t.schema nil if it cannot compile.
func (b *builder) setInput(at location, t *Tool, input jsontext.Value) {
	document, ok := decodeField(at, input)
	if !ok {
		return
	}
	if input.Kind() != '{' {
		at.checkFormat(document)
		return
	}
	root := subschema{at, jsontree.Members(input), []string{}}
	if root.text("type") != "object" {
		at.errorf("input must say type: object, or MCP clients refuse the whole list of tools")
	}
	for _, property := range jsontree.Members(root.get("properties")) {
		at := at.field("properties", property.Name)
		switch {
		case isGatewayArgument(property.Name):
			at.errorf("the argument %s belongs to the gateway: remove it", property.Name)
		case property.Value.Kind() == 't' || property.Value.Kind() == 'f':
			at.errorf("the schema of %q must be an object, such as {}, or the TypeScript SDK refuses the whole list of tools", property.Name)
		}
	}
	subschemas, selfContained := root.walk(), true
	for _, s := range subschemas {
		t.addMirroredArgument(s)
		if s.get("$ref").Kind() == '"' && !strings.HasPrefix(s.text("$ref"), "#") {
			s.at.field("$ref").errorf("$ref %q leaves this schema: copy its target into $defs, and refer to #/$defs/NAME", s.text("$ref"))
			selfContained = false
		}
	}
	if !selfContained {
		return
	}
	if b.schemas[string(input)] == nil {
		schema, err := compileInput(document, nil)
		if err != nil {
			reportCompileError(at, err, input, subschemas)
			return
		}
		boundItemErrors(schema, map[*jsonschema.Schema]bool{})
		b.schemas[string(input)] = schema
	}
	t.schema = b.schemas[string(input)]
	t.shape = shapeOf(t.schema)
	t.cost = costOf(input, t.schema)
}

// compileInput compiles patterns with Go's own engine if patterns is nil.
func compileInput(document any, patterns jsonschema.RegexpEngine) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseRegexpEngine(patterns)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // knows no scheme, so it reads no file and no URL
	if err := compiler.AddResource(inputURL, document); err != nil {
		return nil, err
	}
	keepFormats(compiler, document)
	root, err := compiler.Compile(inputURL)
	if err == nil {
		ignoreFormats(root)
	}
	return root, err
}

// reportCompileError reports at the keyword that caused the error, where that can be found.
func reportCompileError(at location, err error, input jsontext.Value, subschemas []subschema) {
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok && invalid.URL == inputURL+"#" {
		at.reportViolations(invalid.Err, input, "input")
		return
	}
	reason := strings.ReplaceAll(err.Error(), inputURL, "")
	for _, s := range subschemas {
		if ref := s.text("$ref"); ref != "" && strings.Contains(reason, `"`+ref+`"`) {
			s.at.field("$ref").errorf("$ref %q points at nothing in this schema", ref)
			return
		}
	}
	at.errorf("input is not a valid JSON Schema: %s", reason)
}

var httpToken = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

const (
	mirrorKeyword = "x-mcp-header"
	// maxMirrored is as many headers as Envoy takes in one request.
	maxMirrored = 100
)

// addMirroredArgument reads x-mcp-header. It reports false for one that breaks
// MCP's rules, for which clients would drop the tool.
func (t *Tool) addMirroredArgument(s subschema) (valid bool) {
	if s.get(mirrorKeyword) == nil {
		return true
	}
	at, header := s.at.field(mirrorKeyword), s.text(mirrorKeyword)
	switch {
	case !httpToken.MatchString(header):
		at.errorf("x-mcp-header must be a header name, such as Region")
	case len(s.argument) == 0:
		at.errorf("x-mcp-header must be on an argument reached through properties alone")
	case !slices.Contains([]string{"string", "integer", "boolean"}, s.text("type")):
		at.errorf("x-mcp-header needs an argument of type string, integer or boolean")
	case slices.ContainsFunc(t.Mirrored, func(m mcpcore.MirroredArgument) bool { return strings.EqualFold(m.Header, header) }):
		at.errorf("x-mcp-header %q is on two arguments: rename one", header)
	case len(t.Mirrored) == maxMirrored:
		at.errorf("x-mcp-header is on more than %d arguments", maxMirrored)
	default:
		t.Mirrored = append(t.Mirrored, mcpcore.MirroredArgument{Header: header, Path: s.argument})
		return true
	}
	return false
}

// boundItemErrors applies [violation.BoundItems] to a schema and to those inside it.
func boundItemErrors(schema *jsonschema.Schema, seen map[*jsonschema.Schema]bool) {
	if schema == nil || seen[schema] {
		return
	}
	seen[schema] = true
	other, _ := schema.AdditionalProperties.(*jsonschema.Schema)
	inner := slices.Concat(branches(schema), schema.AllOf, schema.PrefixItems,
		slices.Collect(maps.Values(schema.Properties)), slices.Collect(maps.Values(schema.PatternProperties)))
	for _, child := range append(inner, schema.Ref, schema.Items2020, other) {
		boundItemErrors(child, seen)
	}
	violation.BoundItems(schema, maxViolations)
}
