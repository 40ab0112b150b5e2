package review

import (
	"fmt"
	"reflect"
	"slices"

	"mcpgate/internal/jsontree"
)

// An Effect is what an edit does to the values that a schema accepts.
type Effect string

// The effects of an edit.
const (
	Narrowed  Effect = "narrowed"
	Widened   Effect = "widened"
	Undecided Effect = "undecided"
	// Declared is a new property of an object that took any. It narrows only
	// for those who sent it before they were told of it.
	Declared Effect = "declared"
	// Withdrawn is a property that an open object no longer declares.
	Withdrawn Effect = "withdrawn"
	// Reworded is an edit of text that validation does not read.
	Reworded Effect = "reworded"
)

// A SchemaChange is one edit of a schema.
type SchemaChange struct {
	// Path leads to the value, as in .images[].url. It is empty for the whole.
	Path   string
	Effect Effect
	Detail string
	// Before and After are the keyword's values, where Detail does not give them.
	Before, After any
}

// CompareSchemas lists the edits between two decoded JSON Schemas.
//
// It never misses one. If a value is no longer accepted, some change is
// Narrowed, Declared or Undecided; if one is newly accepted, Widened or
// Undecided. Keywords are judged one by one, so it may report a constraint
// that another makes redundant.
func CompareSchemas(before, after any) []SchemaChange {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	c := comparison{old: readDocument(before), now: readDocument(after), visited: map[pair]bool{}, twins: newTwins()}
	c.run(before, after)
	if c.twins.steps > maxSteps {
		return []SchemaChange{{Effect: Undecided, Detail: "the schema changed, and is too large to follow"}}
	}
	if keyword := max(c.old.intricate, c.now.intricate); keyword != "" {
		c.report(place{}, Undecided, "the schema changed, and what that does through its %s is not followed", keyword)
	}
	if len(c.changes) == 0 {
		// No value depends on an unused definition, but a model reads it.
		for _, text := range Keys(c.now.texts, nil) {
			if !c.old.texts[text] {
				c.edited(place{}, Reworded, "text that no argument uses", nil, text)
			}
		}
	}
	return c.changes
}

// maxSteps bounds the pairs of subschemas that are compared.
const maxSteps = 200_000

type comparison struct {
	old, now *document
	changes  []SchemaChange
	queue    []func()
	// visited ends cycles. A probe has none, and uses the twins' assumptions.
	visited map[pair]bool
	twins   *twins
}

// A place is where in a value two subschemas apply.
type place struct {
	path string
	// murky is set where narrowing a part need not narrow the whole, as under not.
	murky bool
}

func (p place) at(step string) place { return place{p.path + step, p.murky} }
func (p place) blurred() place       { return place{p.path, true} }

func (c *comparison) report(at place, effect Effect, format string, args ...any) {
	if at.murky && effect != Reworded {
		effect = Undecided
	}
	c.changes = append(c.changes, SchemaChange{Path: at.path, Effect: effect, Detail: fmt.Sprintf(format, args...)})
}

func (c *comparison) edited(at place, effect Effect, keyword string, before, after any) {
	c.report(at, effect, "%s changed", keyword)
	last := &c.changes[len(c.changes)-1]
	last.Before, last.After = before, after
}

// run goes breadth first, so that a shared or recursive subschema is reported
// at its shortest path.
func (c *comparison) run(before, after any) {
	c.compare(place{}, before, after)
	for i := 0; i < len(c.queue); i++ {
		c.queue[i]()
	}
}

// compare queues two subschemas, either of which is nil if it is absent.
func (c *comparison) compare(at place, before, after any) {
	if c.twins.steps++; c.twins.steps <= maxSteps && c.enter(pairOf(at, before, after)) {
		c.queue = append(c.queue, func() { c.compareKeywords(at, before, after) })
	}
}

func (c *comparison) compareKeywords(at place, before, after any) {
	old, oldFlat := c.old.flatten(before)
	now, nowFlat := c.now.flatten(after)
	if !oldFlat || !nowFlat {
		old, now = keywordsOf(before), keywordsOf(after)
	}
	// A constraint may have moved into, or out of, a branch.
	for _, keyword := range []string{"$ref", "allOf", "anyOf", "oneOf"} {
		if (old[keyword] == nil) != (now[keyword] == nil) {
			at = at.blurred()
		}
	}
	s := &sides{c, at, old, now, map[string]bool{"$defs": true, "definitions": true}}
	s.compareValues()
	s.compareBranches()
	s.compareRest()
}

// sides are the keywords of two subschemas, and those that have been judged.
type sides struct {
	*comparison
	place   place
	was, is jsontree.Object
	judged  map[string]bool
}

// take marks a keyword as judged, and returns its values.
func (s *sides) take(keyword string) (before, after any) {
	s.judged[keyword] = true
	return s.was[keyword], s.is[keyword]
}

// takeAs is take for a keyword of a known type. A keyword of another type is
// left to compareRest, and both its values are zero.
func takeAs[T any](s *sides, keyword string) (before, after T) {
	old, oldFits := s.was[keyword].(T)
	now, nowFits := s.is[keyword].(T)
	if !oldFits && s.was[keyword] != nil || !nowFits && s.is[keyword] != nil {
		return before, after
	}
	s.judged[keyword] = true
	return old, now
}

var annotations = []string{"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$comment"}

// compareRest fails closed: a keyword that no rule has judged is undecided.
func (s *sides) compareRest() {
	for _, keyword := range Keys(s.was, s.is) {
		before, was := s.was[keyword]
		after, is := s.is[keyword]
		switch {
		case s.judged[keyword] || was == is && reflect.DeepEqual(before, after):
		case keyword == "$schema" && s.old.dialect == s.now.dialect:
		case slices.Contains(annotations, keyword):
			s.edited(s.place, Reworded, keyword, before, after)
		default:
			s.edited(s.place, Undecided, keyword, before, after)
		}
	}
}
