package kind

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/fault"
	"mcpgate/internal/jsontree"
	"mcpgate/mcpcore"
)

// maxFilledBytes bounds all the values of one request, which may repeat a large argument.
const maxFilledBytes = 1 << 20

// A template is text with placeholders. It has no logic, so each value has one place, and is escaped for it.
type template []part

// A part is literal text, or else a placeholder.
type part struct {
	text string
	*placeholder
}

// A placeholder is {{ name.member | filter }}.
type placeholder struct {
	path []string
	// filters are urlencode and tojson, in their order.
	filters []string
	// fallback is the argument of the filter default.
	fallback jsontext.Value
	// inString is set if it stands between the quotes of a JSON body.
	inString bool
}

func (p *placeholder) isSecret() bool   { return p.path[0] == "secret" }
func (p *placeholder) isArgument() bool { return !p.isSecret() && p.path[0] != "mcphost" }
func (p *placeholder) name() string     { return strings.Join(p.path, ".") }

func (p *placeholder) endsWith(filter string) bool {
	return len(p.filters) > 0 && p.filters[len(p.filters)-1] == filter
}

var (
	placeholderStart = regexp.MustCompile(`^\s*([A-Za-z_]\w*(?:\.\w+)*)\s*`)
	filterCall       = regexp.MustCompile(`^\|\s*(\w+)\s*(?:\(\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^()'"\s]*)\s*\)\s*)?`)
)

func parseTemplate(text string) (t template, _ error) {
	for text != "" {
		literal, rest, found := strings.Cut(text, "{{")
		if strings.Contains(literal, "{%") {
			return nil, errors.New("has a {% block; templates have only placeholders, so use the kind python or js for logic")
		}
		if literal != "" {
			t = append(t, part{text: literal})
		}
		if !found {
			break
		}
		p, rest, err := parsePlaceholder(rest)
		if err != nil {
			return nil, err
		}
		t, text = append(t, part{placeholder: p}), rest
	}
	return t, nil
}

func parsePlaceholder(text string) (_ *placeholder, rest string, _ error) {
	malformed := func() error {
		return fmt.Errorf(`has a placeholder that cannot be read, at %s; write {{ id }}, {{ secret.token }} or {{ id | default("x") }}`, mcpcore.Quote("{{"+text))
	}
	start := placeholderStart.FindStringSubmatch(text)
	if start == nil {
		return nil, "", malformed()
	}
	p := &placeholder{path: strings.Split(start[1], ".")}
	if p.isSecret() && len(p.path) != 2 || p.path[0] == "secrets" && len(p.path) == 2 {
		return nil, "", fmt.Errorf("has {{ %s }}; write a secret as {{ secret.NAME }}", p.name())
	}
	if p.path[0] == "mcphost" && p.name() != "mcphost.caller" && p.name() != "mcphost.owner" {
		return nil, "", fmt.Errorf("has {{ %s }}; write {{ mcphost.caller }} or {{ mcphost.owner }}, or give the argument another name", p.name())
	}
	for rest = text[len(start[0]):]; !strings.HasPrefix(rest, "}}"); {
		call := filterCall.FindStringSubmatch(rest)
		switch {
		case call == nil:
			return nil, "", malformed()
		case call[1] == "default":
			if p.fallback = literalValue(call[2]); !p.fallback.IsValid() {
				return nil, "", malformed()
			}
		case call[1] == "urlencode", call[1] == "tojson":
			p.filters = append(p.filters, call[1])
		default:
			return nil, "", fmt.Errorf("has the unknown filter %s; use urlencode, tojson or default", mcpcore.Quote(call[1]))
		}
		rest = rest[len(call[0]):]
	}
	return p, rest[len("}}"):], nil
}

// literalValue reads JSON, and also Jinja's single quotes and capitals.
func literalValue(text string) jsontext.Value {
	switch {
	case text == "", text[0] == '\'':
		return mcpcore.String(strings.TrimSuffix(strings.TrimPrefix(text, "'"), "'"))
	case text[0] == '"':
		return jsontext.Value(text)
	}
	return jsontext.Value(strings.Replace(strings.ToLower(text), "none", "null", 1))
}

// sample returns the text with a 1 for each placeholder, which fits anywhere in a URL.
func (t template) sample() string {
	var out strings.Builder
	for _, p := range t {
		out.WriteString(p.text)
		if p.placeholder != nil {
			out.WriteByte('1')
		}
	}
	return out.String()
}

// cutBefore splits a template at the first of some characters in its literal text.
func (t template) cutBefore(chars string) (before, after template) {
	for i, p := range t {
		if at := strings.IndexAny(p.text, chars); at >= 0 {
			return append(slices.Clone(t[:i]), part{text: p.text[:at]}), append(template{{text: p.text[at:]}}, t[i+1:]...)
		}
	}
	return t, nil
}

// An escaper makes a placeholder's text fit for one place in a request.
type escaper func(p *placeholder, text string) (string, error)

// A filler fills the templates of one request, and keeps the first error.
type filler struct {
	arguments any
	// fromHost has the values of the placeholders under mcphost, which no argument can set.
	fromHost jsontree.Object
	secrets  map[string]string
	filled   int
	err      error
}

func (f *filler) fail(format string, args ...any) {
	if f.err == nil {
		f.err = fault.TemplateError.Errorf(format, args...)
	}
}

func (f *filler) fill(t template, escape escaper) string {
	var out strings.Builder
	for _, p := range t {
		if p.placeholder == nil || f.err != nil {
			out.WriteString(p.text)
			continue
		}
		text, err := escape(p.placeholder, f.text(p.placeholder))
		if err != nil {
			f.fail("%s %v", p.name(), err)
		}
		out.WriteString(text)
	}
	return out.String()
}

// text returns a placeholder's value after its filters.
func (f *filler) text(p *placeholder) string {
	value := f.value(p)
	for _, filter := range p.filters {
		if !f.spend(len(value)) {
			return ""
		}
		if filter == "urlencode" {
			value = mcpcore.String(percentEncode(asText(value)))
		} else {
			value = mcpcore.String(string(value))
		}
	}
	if len(p.filters) == 0 && !f.spend(len(value)) {
		return ""
	}
	return asText(value)
}

func (f *filler) spend(bytes int) bool {
	if f.filled += bytes; f.filled > maxFilledBytes {
		f.fail("the request would be over %d bytes; pass less", maxFilledBytes)
	}
	return f.err == nil
}

func (f *filler) value(p *placeholder) jsontext.Value {
	if p.isSecret() {
		return mcpcore.String(f.secrets[p.path[1]])
	}
	value, found := f.arguments, true
	if !p.isArgument() {
		value = f.fromHost
	}
	for _, step := range p.path {
		value, found = jsontree.Child(value, step)
	}
	switch {
	case value == nil && p.fallback != nil:
		return p.fallback
	case !found, value == nil && !slices.Contains(p.filters, "tojson"):
		f.fail(`the template needs %s, which the arguments lack; pass it, or publish the tool with {{ %[1]s | default("") }}`, p.name())
	}
	return jsontree.Encode(value)
}

func percentEncode(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func verbatim(_ *placeholder, text string) (string, error) { return text, nil }

func inQuery(p *placeholder, text string) (string, error) {
	if p.endsWith("urlencode") {
		return text, nil
	}
	return percentEncode(text), nil
}

var hostText = regexp.MustCompile(`^[A-Za-z0-9.-]+$`)

func inHost(_ *placeholder, text string) (string, error) {
	if !hostText.MatchString(text) {
		return "", errors.New("is part of the URL's host; pass only letters, digits, dots and hyphens")
	}
	return text, nil
}

// inPath keeps an argument within one segment. It refuses dots between slashes
// too, because some servers decode %2F first. A secret may be several segments.
func inPath(p *placeholder, text string) (string, error) {
	if p.endsWith("urlencode") {
		text, _ = url.PathUnescape(text) // the filter has just made it
	} else if p.isSecret() {
		return strings.ReplaceAll(url.PathEscape(text), "%2F", "/"), nil
	}
	if text == "" && p.fallback == nil || hasDotSegment(text) {
		return "", errors.New(`is part of the URL's path; pass a value that is not empty, and has no segment "." or ".."`)
	}
	if p.endsWith("urlencode") {
		return percentEncode(text), nil
	}
	return url.PathEscape(text), nil
}

func hasDotSegment(path string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' }),
		func(segment string) bool { return segment == "." || segment == ".." })
}

func inHeader(_ *placeholder, text string) (string, error) {
	if strings.ContainsFunc(text, isControl) {
		return "", errors.New("is part of a header; give it a value with no line break or other control character")
	}
	return text, nil
}

func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }

// inJSON keeps a value within its string. Outside a string, it must be one whole value.
func inJSON(p *placeholder, text string) (string, error) {
	switch {
	case p.inString:
		return jsonEscape(text), nil
	case !jsontext.Value(text).IsValid():
		return "", errors.New("stands outside quotes in a JSON body; publish the tool with quotes around it, or with the filter tojson")
	}
	return text, nil
}

func jsonEscape(text string) string {
	quoted := mcpcore.String(text)
	return string(quoted[1 : len(quoted)-1])
}
