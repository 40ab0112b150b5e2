package yamlfile

import (
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"mcpgate/mcpcore"
)

// decimal matches YAML's decimal numbers. One with a leading zero, such as the
// postcode 01234, stays text: YAML's versions disagree on its value.
var decimal = regexp.MustCompile(`^[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$`)

// scalar reads a scalar from its text, since the parser rounds numbers.
func scalar(source ast.Node) (jsontext.Kind, string) {
	switch source := source.(type) {
	case *ast.NullNode:
		return 'n', "null"
	case *ast.BoolNode:
		if source.Value {
			return 't', "true"
		}
		return 'f', "false"
	case *ast.LiteralNode:
		return '"', source.Value.Value
	}
	word := source.GetToken()
	if word.Type == token.SingleQuoteType || word.Type == token.DoubleQuoteType || !decimal.MatchString(word.Value) {
		return '"', word.Value
	}
	return number(word.Value)
}

// number reads a decimal. One too long to write out stays text.
func number(text string) (jsontext.Kind, string) {
	plain, ok := mcpcore.PlainNumber(strings.TrimPrefix(text, "+"))
	switch {
	case !ok:
		return '"', text
	case jsontext.Value(text).IsValid():
		return '0', text
	default: // +1, .5 and 5. are not JSON
		return '0', plain
	}
}
