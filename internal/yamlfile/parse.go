package yamlfile

import (
	"bytes"
	"errors"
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
)

// maxExpandedBytes stops a few nested aliases from filling memory.
const maxExpandedBytes = 32 << 20

// maxNesting stops a run of brackets, whose square the parser takes in memory.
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
		f.mistakef(line, "this is not valid YAML (%s): indent and separate with plain spaces, not tabs or no-break ones, "+
			"and quote text that holds a colon, a brace or a #", reason)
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
			if dashes++; t.Prev == nil || t.Prev.Position.Line != t.Position.Line {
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

// A builder turns YAML's syntax tree into nodes. Its messages do not repeat
// what YAML may have misread, which can be a secret that lacks quotes.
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
		if n = b.build(source.Value); n.text != "" {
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
		n.kind, n.text = scalar(source)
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

// runsTogether reports a pair such as {"name: value"}, which to YAML is a key alone.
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
