package redact

import (
	"bytes"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/theory/jsonpath/spec"

	"mcpgate/internal/jsontree"
	"mcpgate/mcpcore"
)

const (
	// decodeCost is how much more it takes to decode a value than to read it.
	decodeCost = 3
	// The memory of a decoded value is estimated beforehand.
	bytesPerValue, bytesPerObject, maxDecodedBytes = 40, 350, 96 << 20
	// maxTestTime bounds the tests of one answer, whose cost cannot be counted: one may search the whole answer.
	maxTestTime = 3 * time.Second
)

// A child is a member or an item, as a selector sees it.
type child struct {
	operand
	parent     jsontext.Value
	parentTree any
	inObject   bool
	name       []byte
	index      int
	siblings   int // with itself, or 0 until they are counted
}

// next moves on to the parent's next child. What has been decoded with the parent is not decoded again.
func (c *child) next(name []byte, value jsontext.Value) {
	c.name, c.operand = name, operand{text: value}
	c.index++
	if value.Kind() == '"' { // it may hold JSON
		return
	}
	switch parent := c.parentTree.(type) {
	case jsontree.Object:
		c.tree, c.decoded = parent[string(name)], true
	case []any:
		c.tree, c.decoded = parent[c.index], true
	}
}

// An operand is a value that a test such as [?@.private] may need decoded.
type operand struct {
	text    jsontext.Value
	tree    any
	decoded bool
}

// advance appends the steps that go on to a child.
func (f *Filter) advance(next, steps []step, c *child) []step {
	add := func(s step) { // $..a..b reaches a value in many ways
		if !slices.ContainsFunc(next, func(o step) bool { return o.rule == s.rule && o.root == s.root && len(o.rest) == len(s.rest) }) {
			next = append(next, s)
		}
	}
	for _, s := range steps {
		segment := s.rest[0]
		if segment.IsDescendant() {
			add(s)
		}
		if slices.ContainsFunc(segment.Selectors(), func(selector spec.Selector) bool { return f.selects(selector, c, s) }) {
			add(step{s.rule, s.rest[1:], s.root})
		}
	}
	return next
}

func (f *Filter) selects(selector spec.Selector, c *child, s step) bool {
	switch selector := selector.(type) {
	case spec.Name:
		return c.inObject && string(c.name) == string(selector)
	case spec.WildcardSelector:
		return true
	case spec.Index:
		index := int(selector)
		return !c.inObject && (index == c.index || index < 0 && index+f.count(c) == c.index)
	case spec.SliceSelector:
		return !c.inObject && inSlice(selector, c.index, f.count(c))
	case *spec.FilterSelector:
		return f.test(selector, c, s)
	}
	f.fail(errTooComplex) // a later version of the library may have more selectors
	return false
}

func inSlice(slice spec.SliceSelector, index, length int) bool {
	lower, upper := slice.Bounds(length)
	if slice.Step() > 0 {
		return lower <= index && index < upper && (index-lower)%slice.Step() == 0
	}
	return slice.Step() < 0 && lower < index && index <= upper && (upper-index)%slice.Step() == 0
}

// count returns the length of the array that a child is in.
func (f *Filter) count(c *child) int {
	if c.siblings == 0 && f.read(len(c.parent)) {
		for range mcpcore.Items(c.parent) {
			c.siblings++
		}
	}
	return c.siblings
}

func (f *Filter) test(selector *spec.FilterSelector, c *child, s step) bool {
	if now := time.Now(); f.testsUntil.IsZero() {
		f.testsUntil = now.Add(maxTestTime)
	} else if now.After(f.testsUntil) {
		f.fail(errTooComplex)
	}
	var root any
	if s.rule.readsRoot() {
		root = f.decode(s.root)
	}
	value := f.decode(&c.operand)
	return f.err == nil && selector.Eval(value, root)
}

func (f *Filter) decode(o *operand) any {
	if o.decoded || !f.read(decodeCost*len(o.text)) {
		return o.tree
	}
	text := o.text
	if container, _ := embedded(text); container != nil {
		text = container
	}
	if bytesPerValue*bytes.Count(text, []byte(","))+bytesPerObject*bytes.Count(text, []byte("{")) > maxDecodedBytes {
		f.fail(errTooComplex)
		return nil
	}
	var err error
	if o.tree, err = jsontree.Decode(text); err != nil {
		f.fail(errAmbiguous)
	}
	o.decoded = true
	return o.tree
}
