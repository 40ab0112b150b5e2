package yamlfile

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"mcpgate/internal/bom"
	"mcpgate/mcpcore"
)

// maxExpandedBytes stops a few nested aliases from filling memory.
const maxExpandedBytes = 32 << 20

// maxNesting limits depth, since the parser's memory use is quadratic in it.
const maxNesting = 1000

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Parse reads one YAML document, resolving its aliases and merges. It is
// UTF-8, or UTF-16 with a byte order mark. The name is only for messages.
func Parse(name string, data []byte) *File {
	f := &File{Name: name}
	if text := f.decode(data); jsontext.Value(text).IsValid() {
		f.Root = f.readJSON([]byte(text))
	} else if document := f.document(text); document != nil {
		b := builder{file: f, anchors: map[string]*Node{}}
		if root := b.build(document); !b.failed {
			f.Root = root
		}
	}
	return f
}

// decode returns a file's text, or "" if it is not text.
func (f *File) decode(data []byte) string {
	data = bom.Decode(data)
	line := 1
	for text := range bytes.Lines(data) {
		if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			f.mistakef(line, "this is not UTF-8 text: save the file as UTF-8")
			return ""
		}
		line++
	}
	// The parser drops a tag at the very end of a file, so end the last line.
	return strings.TrimSuffix(lineEnds.Replace(string(data)), "\n") + "\n"
}

func (f *File) document(text string) ast.Node {
	if text == "" {
		return nil
	}
	tokens := lexer.Tokenize(text)
	if line := tooDeep(tokens); line > 0 {
		f.mistakef(line, "this nests more than %d deep: flatten it", maxNesting)
		return nil
	}
	parsed, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		line, reason := 1, err.Error()
		if syntax := yaml.Error(nil); errors.As(err, &syntax) && syntax.GetToken() != nil {
			line, reason = syntax.GetToken().Position.Line, syntax.GetMessage()
		}
		advice := "indent and separate with plain spaces, not tabs or no-break ones, and quote text that holds a colon, a brace or a #"
		if strings.HasPrefix(reason, "'@'") {
			advice = `quote text that starts with it, as in "@scope/package"`
		}
		f.mistakef(line, "this is not valid YAML (%s): %s", reason, advice)
		return nil
	}
	var body ast.Node
	for _, document := range parsed.Docs {
		switch {
		case document.Body == nil || document.Body.Type() == ast.DirectiveType:
		case body != nil:
			f.mistakef(lineOf(document.Body), "a second YAML document starts here: keep one in each file")
		default:
			body = document.Body
		}
	}
	if body == nil {
		f.mistakef(1, "the file is empty")
	}
	return body
}

// tooDeep returns the line, if any, on which nesting passes maxNesting. It counts
// brackets and "- - -", the two ways to nest without a longer line each time.
func tooDeep(tokens token.Tokens) int {
	brackets, dashes := 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
			if t.Prev == nil || t.Prev.Position.Line != t.Position.Line {
				dashes = 1
			}
		}
		if brackets+dashes > maxNesting {
			return t.Position.Line
		}
	}
	return 0
}

func lineOf(node ast.Node) int { return node.GetToken().Position.Line }

// A builder turns YAML's syntax tree into nodes. Its messages do not quote
// text that YAML may have misread, since that can be an unquoted secret.
type builder struct {
	file    *File
	anchors map[string]*Node
	failed  bool // the tree is not what its author meant, so checking it would mislead
}

func (b *builder) fail(at *Node, format string, args ...any) *Node {
	at.Mistakef(format, args...)
	b.failed = true
	return &Node{file: b.file, Line: at.Line, kind: 'n', text: "null"}
}

func (b *builder) build(source ast.Node) *Node {
	n := &Node{file: b.file, Line: lineOf(source)}
	switch source := source.(type) {
	case *ast.AnchorNode:
		anchored := b.build(source.Value)
		b.anchors[source.Name.GetToken().Value] = anchored
		return anchored
	case *ast.AliasNode:
		anchored := b.anchors[source.Value.GetToken().Value]
		if anchored == nil {
			return b.fail(n, "this *alias has no anchor: define one above it with &, or if this is text that starts with *, quote it")
		}
		alias := *anchored
		alias.Line = n.Line
		return &alias
	case *ast.TagNode:
		if source.Start.Value != "!!str" {
			return b.fail(n, "no tag but !!str is supported: if this is text that starts with !, quote it")
		}
		n = b.build(source.Value)
		if n.text != "" {
			n.kind = '"'
		}
		return n
	case *ast.MappingKeyNode:
		return b.build(source.Value)
	case *ast.MappingNode:
		if source.IsFlowStyle && slices.ContainsFunc(source.Values, runsTogether) {
			return b.fail(n, "a name and its value in these braces are read as one: quote each by itself")
		}
		n.kind, n.children = '{', b.members(source.Values)
	case *ast.MappingValueNode:
		n.kind, n.children = '{', b.members([]*ast.MappingValueNode{source})
	case *ast.SequenceNode:
		n.kind = '['
		for _, item := range source.Values {
			n.children = append(n.children, b.build(item))
		}
	default:
		if n.kind, n.text = scalar(source); n.kind != '"' {
			n.written = source.GetToken().Value
		}
	}
	n.size = len(n.text) + 2
	for _, child := range n.children {
		n.size += len(child.Key) + child.size
	}
	if n.size > maxExpandedBytes {
		return b.fail(n, "this expands to more than %d MiB: use fewer nested aliases", maxExpandedBytes>>20)
	}
	return n
}

// runsTogether reports a pair such as {"name: value"}, which YAML reads as a key with no value.
func runsTogether(pair *ast.MappingValueNode) bool {
	return pair.Value.GetToken().Type == token.ImplicitNullType && strings.Contains(pair.Key.GetToken().Value, ":")
}

// members builds an object. Its own keys win over merged ones, and an earlier
// merge wins over a later one.
func (b *builder) members(pairs []*ast.MappingValueNode) []*Node {
	var members []*Node
	position, own := map[string]int{}, map[string]bool{}
	add := func(member *Node) {
		if _, taken := position[member.Key]; !taken {
			position[member.Key] = len(members)
			members = append(members, member)
		}
	}
	for _, pair := range pairs {
		value := b.build(pair.Value)
		if pair.Key.IsMergeKey() {
			for _, member := range b.merged(value) {
				add(member)
			}
			continue
		}
		key := b.build(pair.Key)
		value.Key, value.Line = key.text, key.Line
		if own[value.Key] {
			value.Mistakef("%q is already set on line %d: remove one", value.Key, members[position[value.Key]].Line)
			continue
		}
		own[value.Key] = true
		add(value)
		members[position[value.Key]] = value
	}
	return members
}

func (b *builder) merged(value *Node) []*Node {
	sources := []*Node{value}
	if value.kind == '[' {
		sources = value.children
	}
	var members []*Node
	for _, source := range sources {
		if source.kind != '{' && !b.failed {
			b.fail(source, "<< merges only mappings: point it at one")
		}
		members = append(members, source.Members()...)
	}
	return members
}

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

// A jsonReader builds the nodes of valid JSON that has no duplicate key. YAML's
// parser would give the same nodes, but with several times the time and memory, and API
// specifications run to tens of megabytes.
type jsonReader struct {
	file    *File
	data    []byte
	in      *jsontext.Decoder
	line    int
	counted int64 // the offset up to which lines have been counted
}

func (f *File) readJSON(data []byte) *Node {
	r := jsonReader{file: f, data: data, in: jsontext.NewDecoder(bytes.NewBuffer(data)), line: 1}
	return r.node()
}

func (r *jsonReader) node() *Node {
	token, _ := r.in.ReadToken() // the text is valid
	n := &Node{file: r.file, kind: token.Kind()}
	r.line += bytes.Count(r.data[r.counted:r.in.InputOffset()], []byte("\n"))
	n.Line, r.counted = r.line, r.in.InputOffset()
	if n.kind != '{' && n.kind != '[' {
		n.text = token.String()
		if n.kind == '0' {
			n.kind, n.text = number(n.text)
		}
		return n
	}
	for r.in.PeekKind() != '}' && r.in.PeekKind() != ']' {
		child := r.node()
		if n.kind == '{' {
			key := child
			child = r.node()
			child.Key, child.Line = key.text, key.Line
		}
		n.children = append(n.children, child)
	}
	_, _ = r.in.ReadToken()
	return n
}
