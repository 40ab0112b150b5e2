package openapi

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// This file writes the catalog's YAML. The YAML library's encoder is not used,
// because a catalog is for people to edit: each collection chooses its own
// layout, and numbers keep their digits. The bytes must also stay the same
// between releases, since import compares checksums to see what has changed.

// maxFlowWidth is roughly the longest collection that is written on one line, as {a: b}.
const maxFlowWidth = 100

// A yamlNode is a value to be written.
type yamlNode struct {
	kind yamlKind
	text string // of a scalar
	// content holds a sequence's items, or a mapping's keys and values alternately.
	content []*yamlNode
	flow    bool // write the collection on one line
}

type yamlKind int

const (
	yamlString  yamlKind = iota
	yamlLiteral          // a number, a boolean or null
	yamlSequence
	yamlMapping
)

// A mapping builds the content of a YAML mapping. An empty mapping or sequence
// becomes a nil node, and a key whose value is nil is left out.
type mapping []*yamlNode

func (m mapping) with(key string, value *yamlNode) mapping {
	if value == nil {
		return m
	}
	return append(m, text(key), value)
}

func (m mapping) block() *yamlNode { return collection(yamlNode{kind: yamlMapping, content: m}) }
func (m mapping) flow() *yamlNode {
	return collection(yamlNode{kind: yamlMapping, content: m, flow: true})
}
func (m mapping) compact() *yamlNode { return compact(m.block()) }

func sequence(items ...*yamlNode) *yamlNode {
	return collection(yamlNode{kind: yamlSequence, content: items})
}

func collection(n yamlNode) *yamlNode {
	if len(n.content) == 0 {
		return nil
	}
	return &n
}

// compact puts a collection on one line if it is short.
func compact(n *yamlNode) *yamlNode {
	n.flow = n.width() <= maxFlowWidth
	return n
}

// width estimates a node's length on one line. It exceeds maxFlowWidth if the node needs several.
func (n *yamlNode) width() int {
	sum := len(n.text) + 2
	for _, child := range n.content {
		if child.isBlock() || strings.Contains(child.text, "\n") {
			return maxFlowWidth + 1
		}
		sum += child.width()
	}
	return sum
}

func (n *yamlNode) isBlock() bool {
	return (n.kind == yamlMapping || n.kind == yamlSequence) && !n.flow
}

func text(s string) *yamlNode { return &yamlNode{kind: yamlString, text: s} }

func boolean(b bool) *yamlNode { return &yamlNode{kind: yamlLiteral, text: strconv.FormatBool(b)} }

func texts(list []string) *yamlNode {
	var items []*yamlNode
	for _, s := range list {
		items = append(items, text(s))
	}
	return collection(yamlNode{kind: yamlSequence, content: items, flow: true})
}

func values(list []*node) *yamlNode {
	var items []*yamlNode
	for _, n := range list {
		items = append(items, value(n))
	}
	return collection(yamlNode{kind: yamlSequence, content: items, flow: true})
}

// value copies a value from the specification. Numbers keep their digits.
func value(n *node) *yamlNode {
	out := &yamlNode{flow: true}
	switch n.Kind() {
	case '"':
		return text(n.Text())
	case '[':
		out.kind = yamlSequence
		for _, item := range n.Items() {
			out.content = append(out.content, value(item))
		}
	case '{':
		out.kind = yamlMapping
		for _, member := range n.Members() {
			out.content = append(out.content, text(member.Key), value(member))
		}
	default:
		return &yamlNode{kind: yamlLiteral, text: string(n.JSON())}
	}
	return out
}

// encode writes a mapping as a document.
func encode(m mapping) []byte { return m.block().appendBlock(nil, "") }

// appendBlock writes a collection with one entry on each line. The first line
// has been indented already.
func (n *yamlNode) appendBlock(out []byte, indent string) []byte {
	inner := indent + "  "
	for i, child := range n.content {
		if i > 0 && (n.kind == yamlSequence || i%2 == 0) {
			out = append(out, indent...)
		}
		switch {
		case n.kind == yamlMapping && i%2 == 0:
			out = append(out, child.inline(false)+":"...)
		case n.kind == yamlSequence && child.isBlock():
			out = child.appendBlock(append(out, "- "...), inner)
		case n.kind == yamlSequence:
			out = append(out, "- "+child.inline(false)+"\n"...)
		case child.isBlock():
			out = child.appendBlock(append(out, "\n"+inner...), inner)
		case strings.Contains(child.text, "\n") && !needsEscapes.MatchString(child.text):
			out = append(out, " |-\n"+lineStart.ReplaceAllString(child.text, inner+"$0")+"\n"...)
		default:
			out = append(out, " "+child.inline(false)+"\n"...)
		}
	}
	return out
}

// inline writes a node on one line. More strings need quotes inside a flow collection.
func (n *yamlNode) inline(inFlow bool) string {
	var parts []string
	switch n.kind {
	case yamlString:
		return quoteIfNeeded(n.text, inFlow)
	case yamlSequence:
		for _, item := range n.content {
			parts = append(parts, item.inline(true))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case yamlMapping:
		for i := 0; i < len(n.content); i += 2 {
			parts = append(parts, n.content[i].inline(true)+": "+n.content[i+1].inline(true))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	default:
		return n.text
	}
}

// writable are the characters that are written without an escape.
const writable = `\x{20}-\x{7E}\x{A0}-\x{2027}\x{202A}-\x{D7FF}\x{E000}-\x{FEFE}\x{FF00}-\x{FFFD}`

var (
	lineStart = regexp.MustCompile(`(?m)^.`)
	// needsEscapes matches text whose characters or spaces only double quotes preserve.
	needsEscapes = regexp.MustCompile(`[^\n` + writable + `]|^[\n\pZ]|[\n\pZ]$| \n`)
	escaped      = regexp.MustCompile(`["\\]|[^` + writable + `]`)
	// otherType matches text that YAML readers take for null, a boolean, a date or a merge key.
	// The parser treats any key that ends in << as a merge.
	otherType = regexp.MustCompile(`^(|~|null|Null|NULL|true|True|TRUE|false|False|FALSE|.*<<|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)|` +
		`\d{4}-\d\d?-\d\d?([Tt ]\d\d?:\d\d?:\d\d?\S*)?)$`)
	// numeric matches a number in any of YAML's notations.
	numeric = regexp.MustCompile(`^[-+]?(0[xX][[:xdigit:]_]+|0[oO][0-7_]+|0[bB][01_]+|(\d[\d_]*(\.[\d_]*)?|\.\d[\d_]*)([eE][-+]?\d+)?)$`)
	// syntax matches text that would be read as YAML's punctuation.
	syntax = regexp.MustCompile("^[][#,{}&*!|>'\"%@`]|^(---|\\.\\.\\.)|^[-?]( |$)|:( |$)| #")
)

func quoteIfNeeded(s string, inFlow bool) string {
	switch {
	case strings.Contains(s, "\n") || needsEscapes.MatchString(s) || otherType.MatchString(s) || numeric.MatchString(s):
		return `"` + escaped.ReplaceAllStringFunc(s, escape) + `"`
	case syntax.MatchString(s) || inFlow && strings.ContainsAny(s, ",?:[]{}"):
		return "'" + strings.ReplaceAll(s, "'", "''") + "'"
	default:
		return s
	}
}

// escape writes one character for a double-quoted string. Go's escapes are all valid in YAML.
func escape(character string) string {
	if r := []rune(character)[0]; r > 0xFFFF {
		return fmt.Sprintf(`\U%08X`, r)
	}
	quoted := strconv.QuoteToASCII(character)
	return quoted[1 : len(quoted)-1]
}
