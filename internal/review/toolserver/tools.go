package toolserver

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/review"
	"mcpgate/internal/yamlfile"
	"mcpgate/mcpcore"
)

//go:embed tools.yaml
var toolsYAML []byte

const maxAliasText = 1024

// A tool is the code behind an entry of tools.yaml.
type tool struct {
	name     string
	maxBytes int
	// decide completes a report whose facts have passed the input schema.
	decide func(*report) error
	input  yamlfile.Format
}

// readOnlyHints are the annotations of every tool.
const readOnlyHints = `{"destructiveHint":false,"idempotentHint":true,"openWorldHint":false,"readOnlyHint":true}`

// loadTools returns the tools by name, and their definitions for tools/list.
func loadTools() (map[string]tool, []jsontext.Value) {
	file := yamlfile.Parse("tools.yaml", toolsYAML).Root
	byName := map[string]tool{}
	var definitions []jsontext.Value
	for _, t := range []tool{
		{name: "assess_service_grant", maxBytes: 4096, decide: withFacts(assessGrant)},
		{name: "assess_service_grant_change", maxBytes: 1 << 20, decide: withFacts(assessGrantChange)},
		{name: "gooo_compare_alias_origin", maxBytes: 1 << 20, decide: withFacts(compareAlias)},
		{name: "gooo_compare_saved_tool_definitions", maxBytes: 1 << 20, decide: withFacts(compareDefinitions)},
	} {
		entry := file.Get(t.name)
		schema := entry.Get("input").JSON()
		t.input = yamlfile.NewFormat(schema)
		byName[t.name] = t

		definition, _ := json.Marshal(struct { // The embedded file is valid.
			Annotations jsontext.Value `json:"annotations"`
			Description string         `json:"description"`
			InputSchema jsontext.Value `json:"inputSchema"`
			Name        string         `json:"name"`
			Title       string         `json:"title"`
		}{jsontext.Value(readOnlyHints), entry.Get("description").Text(), schema, t.name, entry.Get("title").Text()})
		definitions = append(definitions, definition)
	}
	return byName, definitions
}

// A report is a tool's result. Only the facts grow with the input, so the limit
// on arguments keeps a report far below 4 MiB.
type report struct {
	Facts       jsontext.Value `json:"facts"`
	Decision    any            `json:"decision"`
	Bindings    mcpcore.Server `json:"bindings"`
	FactsDigest string         `json:"facts_sha256,omitzero"`
	InputDigest string         `json:"input_sha256,omitzero"`
}

// call returns the report as JSON. An error says what is wrong with the arguments.
func (t tool) call(arguments jsontext.Value, version string) (jsontext.Value, error) {
	if err := t.checkArguments(arguments); err != nil {
		return nil, err
	}
	r := report{Facts: arguments, Bindings: mcpcore.Server{Name: "mcpgate", Version: version}}
	if err := t.decide(&r); err != nil {
		return nil, err
	}
	return json.Marshal(r)
}

func (t tool) checkArguments(arguments jsontext.Value) error {
	if len(arguments) > t.maxBytes {
		return fmt.Errorf("the arguments are %d bytes of JSON, and the limit is %d", len(arguments), t.maxBytes)
	}
	if arguments.Kind() != '{' {
		return errors.New("the arguments must be an object")
	}
	// Strict decoding refuses a repeated key, invalid UTF-8 and a lone surrogate.
	err := json.Unmarshal(arguments, new(jsontext.Value))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("the arguments are malformed at %s: %w", mcpcore.Quote(string(syntax.JSONPointer)), syntax.Err)
	}
	file := yamlfile.Parse("arguments", arguments)
	file.Validate(t.input)
	if file.Err() != nil {
		return errors.New(file.Mistakes()[0].Message)
	}
	return nil
}

// withFacts adapts a function that takes its arguments as a struct.
func withFacts[Facts any](decide func(Facts, *report) error) func(*report) error {
	return func(r *report) error {
		var facts Facts
		if err := json.Unmarshal(r.Facts, &facts); err != nil {
			return err
		}
		return decide(facts, r)
	}
}

type grantFacts struct {
	review.GrantChange
	Type string `json:"required_type"`
	Name string `json:"required_name"`
}

func assessGrant(f grantFacts, r *report) error {
	r.Decision = f.Assess(review.Request{Type: f.Type, Name: f.Name})
	return nil
}

type grantListFacts struct {
	review.GrantChange
	Required []review.Request `json:"required_requests"`
}

func assessGrantChange(f grantListFacts, r *report) error {
	r.Decision = f.AssessAll(f.Required)
	return nil
}

type aliasFacts struct {
	Target string         `json:"target_alias"`
	Before []review.Alias `json:"before"`
	After  []review.Alias `json:"after"`
}

func compareAlias(f aliasFacts, r *report) error {
	longest := len(f.Target)
	for _, row := range slices.Concat(f.Before, f.After) {
		longest = max(longest, len(row.Server), len(row.Original), len(row.Exposed))
	}
	if longest > maxAliasText {
		return fmt.Errorf("a text is %d bytes long, and the limit is %d", longest, maxAliasText)
	}
	facts, err := json.Marshal(f)
	r.Decision = review.CompareAlias(f.Target, review.NewAliases(f.Before), review.NewAliases(f.After))
	r.FactsDigest, r.InputDigest = digest(facts), digest(r.Facts)
	return err
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

type savedPages struct {
	Pages []review.Page `json:"pages"`
}

type definitionFacts struct {
	Target string     `json:"target_name"`
	Before savedPages `json:"before"`
	After  savedPages `json:"after"`
}

func compareDefinitions(f definitionFacts, r *report) error {
	r.Decision = review.CompareDefinition(f.Target, review.ReadPages(f.Before.Pages), review.ReadPages(f.After.Pages))
	return nil
}
