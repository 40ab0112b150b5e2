package review

import (
	"reflect"
	"slices"

	"mcpgate/internal/jsontree"
)

// compareBranches judges the keywords that apply other schemas to the same value.
func (s *sides) compareBranches() {
	if before, after := s.old.resolve(s.was["$ref"]), s.now.resolve(s.is["$ref"]); before != nil && after != nil {
		s.take("$ref")
		s.compare(s.place, before, after)
	}
	s.compareList("allOf", s.place, Narrowed, Widened)
	s.compareList("anyOf", s.place, Widened, Narrowed)
	s.compareList("oneOf", s.place.blurred(), Undecided, Undecided)
	for _, keyword := range []string{"not", "if", "then", "else", "contains", "contentSchema", "additionalItems", "unevaluatedItems", "unevaluatedProperties"} {
		if s.was[keyword] != nil && s.is[keyword] != nil {
			before, after := s.take(keyword)
			s.compare(s.place.at("("+keyword+")").blurred(), before, after)
		}
	}
	s.compareByKey("dependentSchemas")
}

// compareList sets aside the branches that both sides have, in any order.
func (s *sides) compareList(keyword string, at place, added, removed Effect) {
	if s.was[keyword] == nil || s.is[keyword] == nil {
		return
	}
	before, after := takeAs[[]any](s, keyword)
	var gone []any
	fresh := slices.Clone(after)
	for _, branch := range before {
		if i := slices.IndexFunc(fresh, func(other any) bool { return s.same(branch, other) }); i >= 0 {
			fresh = slices.Delete(fresh, i, i+1)
		} else {
			gone = append(gone, branch)
		}
	}
	switch {
	case len(gone) == len(fresh):
		if len(gone) > 1 {
			at = at.blurred() // which became which is a guess
		}
		for i := range gone {
			s.compare(at, gone[i], fresh[i])
		}
	case len(gone) == 0:
		s.edited(at, added, keyword, nil, fresh)
	case len(fresh) == 0:
		s.edited(at, removed, keyword, gone, nil)
	default:
		s.edited(at, Undecided, keyword, gone, fresh)
	}
}

// compareByKey judges a keyword whose members are schemas that apply on some condition.
func (s *sides) compareByKey(keyword string) {
	before, after := takeAs[jsontree.Object](s, keyword)
	for _, key := range Keys(before, after) {
		at := s.place.at("(" + keyword + " " + key + ")").blurred()
		if before[key] == nil || after[key] == nil {
			s.edited(at, Undecided, keyword, before[key], after[key])
		} else {
			s.compare(at, before[key], after[key])
		}
	}
}

// A pair names two subschemas: an object by its address, anything else by its text.
type pair struct {
	before, after any
	murky         bool
}

func pairOf(at place, before, after any) pair {
	name := func(schema any) any {
		if keywords, ok := schema.(jsontree.Object); ok {
			return reflect.ValueOf(keywords).Pointer()
		}
		return jsonText(schema)
	}
	return pair{name(before), name(after), at.murky}
}

// twins is what is known of which subschemas are the same. A pair is assumed
// to be while it is probed, which is what ends a cycle. If the probe fails,
// whatever rested on that assumption is forgotten.
type twins struct {
	assumed, different map[pair]bool
	trail              []pair
	steps              int
}

func newTwins() *twins { return &twins{assumed: map[pair]bool{}, different: map[pair]bool{}} }

// enter reports whether a pair has yet to be compared.
func (c *comparison) enter(p pair) bool {
	seen := c.visited
	if seen == nil {
		if seen = c.twins.assumed; !seen[p] {
			c.twins.trail = append(c.twins.trail, p)
		}
	}
	first := !seen[p]
	seen[p] = true
	return first
}

// same probes whether two subschemas have no change between them.
func (c *comparison) same(before, after any) bool {
	t, p := c.twins, pairOf(place{}, before, after)
	if t.different[p] {
		return false
	}
	mark := len(t.trail)
	probe := comparison{old: c.old, now: c.now, twins: t}
	if probe.run(before, after); len(probe.changes) == 0 {
		return true
	}
	for _, unfounded := range t.trail[mark:] {
		delete(t.assumed, unfounded)
	}
	t.trail, t.different[p] = t.trail[:mark], true
	return false
}
