package review

import (
	"reflect"
	"slices"

	"mcpgate/internal/jsontree"
)

// compareBranches compares the keywords that apply other schemas to the same value.
func (s *keywordPair) compareBranches() {
	if before, after := s.old.resolve(s.was["$ref"]), s.now.resolve(s.is["$ref"]); before != nil && after != nil {
		s.take("$ref")
		s.compare(s.location, before, after)
	}
	s.compareList("allOf", s.location, Narrowed, Widened)
	s.compareList("anyOf", s.location, Widened, Narrowed)
	s.compareList("oneOf", s.location.indirectly(), Undecided, Undecided)
	for _, keyword := range []string{"not", "if", "then", "else", "contains", "contentSchema", "additionalItems", "unevaluatedItems", "unevaluatedProperties"} {
		if s.was[keyword] != nil && s.is[keyword] != nil {
			before, after := s.take(keyword)
			s.compare(s.location.at("("+keyword+")").indirectly(), before, after)
		}
	}
	s.compareByKey("dependentSchemas")
}

// compareList compares the branches that differ, ignoring their order.
func (s *keywordPair) compareList(keyword string, at location, added, removed Effect) {
	if s.was[keyword] == nil || s.is[keyword] == nil {
		return
	}
	before, after := takeAs[[]any](s, keyword)
	var onlyBefore []any
	onlyAfter := slices.Clone(after)
	for _, branch := range before {
		if i := slices.IndexFunc(onlyAfter, func(other any) bool { return s.same(branch, other) }); i >= 0 {
			onlyAfter = slices.Delete(onlyAfter, i, i+1)
		} else {
			onlyBefore = append(onlyBefore, branch)
		}
	}
	switch {
	case len(onlyBefore) == len(onlyAfter):
		if len(onlyBefore) > 1 {
			at = at.indirectly() // pairing them by position is a guess
		}
		for i := range onlyBefore {
			s.compare(at, onlyBefore[i], onlyAfter[i])
		}
	case len(onlyBefore) == 0:
		s.edited(at, added, keyword, nil, onlyAfter)
	case len(onlyAfter) == 0:
		s.edited(at, removed, keyword, onlyBefore, nil)
	default:
		s.edited(at, Undecided, keyword, onlyBefore, onlyAfter)
	}
}

// compareByKey compares a keyword whose members are schemas that apply on some condition.
func (s *keywordPair) compareByKey(keyword string) {
	before, after := takeAs[jsontree.Object](s, keyword)
	for _, key := range Keys(before, after) {
		at := s.location.at("(" + keyword + " " + key + ")").indirectly()
		if before[key] == nil || after[key] == nil {
			s.edited(at, Undecided, keyword, before[key], after[key])
		} else {
			s.compare(at, before[key], after[key])
		}
	}
}

// A pair identifies two subschemas: an object by its address, anything else by its text.
type pair struct {
	before, after any
	indirect      bool
}

func pairOf(at location, before, after any) pair {
	name := func(schema any) any {
		if keywords, ok := schema.(jsontree.Object); ok {
			return reflect.ValueOf(keywords).Pointer()
		}
		return jsonText(schema)
	}
	return pair{name(before), name(after), at.indirect}
}

// equalities caches which subschemas are equal. A pair is assumed to be equal
// while it is being compared, so that recursive schemas terminate. If it turns
// out to differ, every assumption made since then is dropped.
type equalities struct {
	assumed, different map[pair]bool
	trail              []pair
	steps              int
}

func newEqualities() *equalities {
	return &equalities{assumed: map[pair]bool{}, different: map[pair]bool{}}
}

// enter reports whether a pair has yet to be compared.
func (c *comparison) enter(p pair) bool {
	seen := c.visited
	if seen == nil {
		seen = c.equalities.assumed
		if !seen[p] {
			c.equalities.trail = append(c.equalities.trail, p)
		}
	}
	first := !seen[p]
	seen[p] = true
	return first
}

// same runs a trial comparison, and reports whether it finds no change.
func (c *comparison) same(before, after any) bool {
	t, p := c.equalities, pairOf(location{}, before, after)
	if t.different[p] {
		return false
	}
	mark := len(t.trail)
	probe := comparison{old: c.old, now: c.now, equalities: t}
	probe.run(before, after)
	if len(probe.changes) == 0 {
		return true
	}
	for _, assumption := range t.trail[mark:] {
		delete(t.assumed, assumption)
	}
	t.trail, t.different[p] = t.trail[:mark], true
	return false
}
