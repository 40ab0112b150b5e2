package openapi

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxFlow is about the longest value that is written on one line, as {a: b}.
const maxFlow = 100

func encode(n *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(n), encoder.Close())
	return out.Bytes(), err
}

// A mapping is keys and values in turn. An empty mapping or list is nil as a
// node, and a key with a nil value is left out.
type mapping []*yaml.Node

func (m mapping) with(key string, value *yaml.Node) mapping {
	if value == nil {
		return m
	}
	return append(m, text(key), value)
}

func (m mapping) block() *yaml.Node  { return collection(yaml.MappingNode, 0, m) }
func (m mapping) flow() *yaml.Node   { return collection(yaml.MappingNode, yaml.FlowStyle, m) }
func (m mapping) fitted() *yaml.Node { return fitted(m.block()) }

func sequence(items ...*yaml.Node) *yaml.Node { return collection(yaml.SequenceNode, 0, items) }

func collection(kind yaml.Kind, style yaml.Style, content []*yaml.Node) *yaml.Node {
	if len(content) == 0 {
		return nil
	}
	return &yaml.Node{Kind: kind, Style: style, Content: content}
}

// fitted puts a collection on one line if it is short.
func fitted(n *yaml.Node) *yaml.Node {
	if width(n) <= maxFlow {
		n.Style = yaml.FlowStyle
	}
	return n
}

// width is a node's length on one line, or more than maxFlow if it needs several.
func width(n *yaml.Node) int {
	sum := len(n.Value) + 2
	for _, child := range n.Content {
		if child.Kind != yaml.ScalarNode && child.Style != yaml.FlowStyle || strings.Contains(child.Value, "\n") {
			return maxFlow + 1
		}
		sum += width(child)
	}
	return sum
}

func text(s string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s}
	// As the encoder writes these, they would come back as a number, a merge, or with other blanks.
	if _, err := strconv.ParseFloat(s, 64); errors.Is(err, strconv.ErrRange) || s == "<<" || s != strings.TrimSpace(s) ||
		strings.ContainsAny(s, "\t\u2028\u2029") {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func boolean(b bool) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatBool(b)}
}

func texts(list []string) *yaml.Node {
	var items []*yaml.Node
	for _, s := range list {
		items = append(items, text(s))
	}
	return collection(yaml.SequenceNode, yaml.FlowStyle, items)
}

func values(list []*node) *yaml.Node {
	var items []*yaml.Node
	for _, n := range list {
		items = append(items, value(n))
	}
	return collection(yaml.SequenceNode, yaml.FlowStyle, items)
}

// value copies a value of the specification, digits and all.
func value(n *node) *yaml.Node {
	out := &yaml.Node{Style: yaml.FlowStyle}
	switch n.Kind() {
	case '"':
		return text(n.Text())
	case '[':
		out.Kind = yaml.SequenceNode
		for _, item := range n.Items() {
			out.Content = append(out.Content, value(item))
		}
	case '{':
		out.Kind = yaml.MappingNode
		for _, member := range n.Members() {
			out.Content = append(out.Content, text(member.Key), value(member))
		}
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: string(n.JSON())}
	}
	return out
}
