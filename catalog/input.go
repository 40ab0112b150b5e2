package catalog

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/yamlfile"
	"mcpgate/mcpcore"
)

const (
	inputURL    = "mcpgate:///input"
	noArguments = `{"type":"object","properties":{}}`
)

// loadInput compiles a tool's schema. It leaves t.schema nil if it cannot.
func (l *loader) loadInput(t *Tool, input *yamlfile.Node) {
	if t.input = input; input == nil {
		t.input = l.noArguments
	}
	if t.input.Kind() != '{' {
		return
	}
	if input != nil && input.Get("type").Text() != "object" {
		input.Mistakef("input must say type: object, or MCP clients refuse the whole list of tools")
	}
	for _, property := range input.Get("properties").Members() {
		switch {
		case property.Key == keyArgument || property.Key == metaArgument:
			property.Mistakef("the argument %s belongs to the gateway: remove it", property.Key)
		case property.Kind() == 't' || property.Kind() == 'f':
			property.Mistakef("the schema of %q must be an object, such as {}, or the TypeScript SDK refuses the whole list of tools", property.Key)
		}
	}
	var references []*yamlfile.Node
	remote := false
	eachSubschema(input, []string{}, func(schema *yamlfile.Node, path []string) {
		t.loadMirror(schema, path)
		if ref := schema.Get("$ref"); strings.HasPrefix(ref.Text(), "#") {
			references = append(references, ref)
		} else if ref.Kind() == '"' {
			ref.Mistakef("$ref %q leaves this schema: copy its target into $defs, and refer to #/$defs/NAME", ref.Text())
			remote = true
		}
	})
	if !remote {
		t.schema = l.compileInput(t.input, references)
		t.shape = shapeOf(t.schema)
	}
}

func (l *loader) compileInput(input *yamlfile.Node, references []*yamlfile.Node) *jsonschema.Schema {
	source := string(input.JSON())
	if schema := l.schemas[source]; schema != nil {
		return schema
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // no scheme, so no file and no network
	addErr := compiler.AddResource(inputURL, input.Value())
	schema, err := compiler.Compile(inputURL)
	if err = errors.Join(addErr, err); err == nil {
		makeImpatient(schema, map[*jsonschema.Schema]bool{})
		l.schemas[source] = schema
		return schema
	}
	if invalid := (*jsonschema.SchemaValidationError)(nil); errors.As(err, &invalid) && invalid.URL == inputURL+"#" {
		input.Explain(invalid.Err, "input")
		return nil
	}
	reason := strings.ReplaceAll(err.Error(), inputURL, "")
	if i := slices.IndexFunc(references, func(ref *yamlfile.Node) bool { return strings.Contains(reason, `"`+ref.Text()+`"`) }); i >= 0 {
		references[i].Mistakef("$ref %q points at nothing in this schema", references[i].Text())
	} else {
		input.Mistakef("input is not a valid JSON Schema: %s", reason)
	}
	return nil
}

// eachSubschema visits a schema and those inside it. The path is that of the
// argument, or nil for a schema not reached through properties alone.
func eachSubschema(schema *yamlfile.Node, path []string, visit func(*yamlfile.Node, []string)) {
	visit(schema, path)
	for _, keyword := range schema.Members() {
		var inner []*yamlfile.Node
		switch keyword.Key {
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
			inner = keyword.Members()
		case "allOf", "anyOf", "oneOf", "prefixItems":
			inner = keyword.Items()
		case "items", "contains", "additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties", "if", "then", "else", "not":
			inner = []*yamlfile.Node{keyword}
		}
		for _, subschema := range inner {
			var below []string
			if path != nil && keyword.Key == "properties" {
				below = append(slices.Clip(path), subschema.Key)
			}
			eachSubschema(subschema, below, visit)
		}
	}
}

var httpToken = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

// loadMirror reads x-mcp-header. Clients drop a tool that breaks its rules.
func (t *Tool) loadMirror(schema *yamlfile.Node, path []string) {
	header := schema.Get("x-mcp-header")
	switch {
	case header == nil:
	case !httpToken.MatchString(header.Text()):
		header.Mistakef("x-mcp-header must be a header name, such as Region")
	case len(path) == 0:
		header.Mistakef("x-mcp-header must be on an argument reached through properties alone")
	case !slices.Contains([]string{"string", "integer", "boolean"}, schema.Get("type").Text()):
		header.Mistakef("x-mcp-header needs an argument of type string, integer or boolean")
	case slices.ContainsFunc(t.Mirrored, func(m mcpcore.MirroredArgument) bool { return strings.EqualFold(m.Header, header.Text()) }):
		header.Mistakef("x-mcp-header %q is on two arguments: rename one", header.Text())
	default:
		t.Mirrored = append(t.Mirrored, mcpcore.MirroredArgument{Header: header.Text(), Path: path})
	}
}
