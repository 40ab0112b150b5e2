package redact

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/theory/jsonpath/spec"
)

// Why paths cannot be applied to an answer. None of these quotes the answer.
var (
	ErrNotJSON    = errors.New("it is not a JSON object or array")
	ErrBinary     = errors.New("it holds an image or other binary data")
	errTooComplex = errors.New("it is too large or too deeply nested")
	errMalformed  = errors.New("a string in it looks like JSON with a hidden field, but is not valid")
	errAmbiguous  = errors.New("a value that a path tests repeats a key, or is not UTF-8")
)

// A Filter applies hide and keep to the parts of one answer. The zero value has no paths.
//
// The library parses the paths and evaluates their tests. The walk is this package's,
// since the library's needs maps, which lose the order of members and repeated keys.
type Filter struct {
	rules []*rule
	keeps []int // the numbers of the lists of paths to keep

	removed    int // values so far
	bytesRead  int
	testsUntil time.Time
	err        error
}

// A rule is a path, and what happens to the values that it selects.
type rule struct {
	*Path
	keep     int // the number of its list, or 0 for a path to hide
	selected bool
}

// Add adds paths. A value stays if no path of any hide selects it or something around it,
// and if one path of every keep does. All paths see the answer as it came.
func (f *Filter) Add(hide, keep []*Path) {
	for _, path := range hide {
		f.rules = append(f.rules, &rule{Path: path})
	}
	if len(keep) > 0 {
		f.keeps = append(f.keeps, len(f.keeps)+1)
	}
	for _, path := range keep {
		f.rules = append(f.rules, &rule{Path: path, keep: len(f.keeps)})
	}
}

// IsEmpty reports whether the filter has no paths.
func (f *Filter) IsEmpty() bool { return len(f.rules) == 0 }

// Value filters valid JSON. A string that holds an object or an array counts as one, at any depth.
//
// If the value is an envelope, inner is the path to what it wraps. Paths then
// start there too, and at each of its items, as well as at the top.
func (f *Filter) Value(value jsontext.Value, inner []string) (jsontext.Value, error) {
	value = bytes.TrimSpace(value)
	container, quoted := embedded(value)
	switch kind := value.Kind(); {
	case isContainer(value):
		container = value
	case container != nil:
	case kind == 'n', string(value) == `""`, kind != '"' && len(f.keeps) == 0: // it has no field to hide
		return value, nil
	default:
		return nil, ErrNotJSON
	}

	before := f.removed
	out, kept := f.appendValue(make([]byte, 0, len(container)), container, position{isRoot: true, inner: inner, unmet: f.keeps, quoted: quoted})
	switch {
	case f.err != nil:
		return nil, f.err
	case !kept:
		out = []byte(brackets(container))
	case f.removed == before:
		return value, nil
	}
	if quoted > 0 {
		out = appendQuoted(nil, out, quoted)
	}
	return out, nil
}

// A step is a path, as far as it has yet to be followed.
type step struct {
	rule *rule
	rest []*spec.Segment
	root *operand
}

// A position is what the way to a value says about it.
type position struct {
	steps []step
	unmet []int // the lists of paths to keep that have selected nothing on the way

	isRoot, itemsAreRoots bool
	inner                 []string // the way on to a further root
	depth, quoted         int
	tree                  any // the value, if it is a container that a test has decoded
}

// appendValue writes what remains of a value. If it reports false, the caller discards what it wrote.
func (f *Filter) appendValue(out []byte, value jsontext.Value, at position) (_ []byte, kept bool) {
	if hidden := f.arrive(value, &at); hidden {
		return out, false
	}
	if len(at.steps) == 0 && len(at.inner) == 0 && !at.itemsAreRoots {
		return append(out, value...), len(at.unmet) == 0
	}
	if isContainer(value) {
		return f.appendContainer(out, value, at)
	}

	container, quoted := embedded(value)
	if at.quoted += quoted; at.quoted > maxQuoting {
		f.fail(errTooComplex)
	}
	if container == nil {
		if len(at.unmet) == 0 {
			f.checkMalformed(value, at.steps)
		}
		return append(out, value...), len(at.unmet) == 0
	}
	before := f.removed
	text, kept := f.appendContainer(nil, container, at)
	if f.removed == before {
		return append(out, value...), kept
	}
	return appendQuoted(out, text, quoted), kept
}

// arrive starts the paths that start at a value, and ends those that end there.
func (f *Filter) arrive(value jsontext.Value, at *position) (hidden bool) {
	if at.isRoot {
		root := &operand{text: value}
		for _, r := range f.rules {
			at.steps = append(at.steps, step{r, r.segments, root})
		}
	}
	at.steps = slices.DeleteFunc(at.steps, func(s step) bool {
		if len(s.rest) > 0 {
			return false
		}
		s.rule.selected = true
		hidden = hidden || s.rule.keep == 0
		if i := slices.Index(at.unmet, s.rule.keep); i >= 0 {
			at.unmet = slices.Concat(at.unmet[:i], at.unmet[i+1:])
		}
		return true
	})
	return hidden
}

func (f *Filter) appendContainer(out []byte, container jsontext.Value, at position) (_ []byte, kept bool) {
	if !f.read(len(container)) || at.depth > maxDepth {
		f.fail(errTooComplex)
		return out, false
	}
	pair, isObject := brackets(container), container.Kind() == '{'
	out = append(out, pair[0])
	current := child{parent: container, parentTree: at.tree, inObject: isObject, index: -1}
	var steps []step
	for name, value := range children(container) {
		current.next(name, value)
		steps = f.advance(steps[:0], at.steps, &current)
		if f.err != nil {
			return out, false
		}

		next := position{steps: steps, unmet: at.unmet, isRoot: at.itemsAreRoots && !isObject, depth: at.depth + 1, quoted: at.quoted, tree: current.tree}
		if isObject && len(at.inner) > 0 && string(name) == at.inner[0] {
			next.inner = at.inner[1:]
			next.isRoot, next.itemsAreRoots = len(next.inner) == 0, len(next.inner) == 0
		}
		if longer, stays := f.appendValue(appendLabel(out, !kept, isObject, name), value, next); stays {
			out, kept = longer, true
		} else {
			out = longer[:len(out)]
			f.removed++
		}
	}
	return append(out, pair[1]), kept || len(at.unmet) == 0
}

// read counts work, and reports whether there may be more.
func (f *Filter) read(size int) bool {
	if f.bytesRead += size; f.bytesRead > maxReadBytes {
		f.fail(errTooComplex)
	}
	return f.err == nil
}

func (f *Filter) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}
