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
	// Declared is a new property of an object that accepted undeclared ones. It
	// narrows only for callers that already sent that property.
	Declared Effect = "declared"
	// Withdrawn is a property that an open object no longer declares.
	Withdrawn Effect = "withdrawn"
	// Reworded is an edit of text that validation does not read.
	Reworded Effect = "reworded"
)

// A SchemaChange is one edit of a schema.
type SchemaChange struct {
	// Path leads to the value, as in .images[].url. It is empty for the root.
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
// Undecided. Keywords are compared one by one, so it may report a constraint
// that another makes redundant.
func CompareSchemas(before, after any) []SchemaChange {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	c := comparison{old: readDocument(before), now: readDocument(after), visited: map[pair]bool{}, equalities: newEqualities()}
	c.run(before, after)
	if c.equalities.steps > maxSteps {
		return []SchemaChange{{Effect: Undecided, Detail: "the schema changed, and is too large to follow"}}
	}
	if keyword := max(c.old.nonLocal, c.now.nonLocal); keyword != "" {
		c.report(location{}, Undecided, "the schema changed, and what that does through its %s is not followed", keyword)
	}
	if len(c.changes) == 0 {
		// An unused definition does not affect validation, but a model still reads it.
		for _, text := range Keys(c.now.texts, nil) {
			if !c.old.texts[text] {
				c.edited(location{}, Reworded, "text that no argument uses", nil, text)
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
	// visited stops cycles. It is nil in a trial by [comparison.same], which uses
	// the assumed equalities instead.
	visited    map[pair]bool
	equalities *equalities
}

// A location is the part of a value to which two subschemas apply.
type location struct {
	path string
	// indirect is set where narrowing a subschema need not narrow the whole
	// schema, such as under "not". Changes there are reported as Undecided.
	indirect bool
}

func (p location) at(step string) location { return location{p.path + step, p.indirect} }
func (p location) indirectly() location    { return location{p.path, true} }

func (c *comparison) report(at location, effect Effect, format string, args ...any) {
	if at.indirect && effect != Reworded {
		effect = Undecided
	}
	c.changes = append(c.changes, SchemaChange{Path: at.path, Effect: effect, Detail: fmt.Sprintf(format, args...)})
}

func (c *comparison) edited(at location, effect Effect, keyword string, before, after any) {
	c.report(at, effect, "%s changed", keyword)
	last := &c.changes[len(c.changes)-1]
	last.Before, last.After = before, after
}

// run goes breadth first, so that a shared or recursive subschema is reported
// at its shortest path.
func (c *comparison) run(before, after any) {
	c.compare(location{}, before, after)
	for i := 0; i < len(c.queue); i++ {
		c.queue[i]()
	}
}

// compare queues two subschemas, either of which is nil if it is absent.
func (c *comparison) compare(at location, before, after any) {
	c.equalities.steps++
	if c.equalities.steps <= maxSteps && c.enter(pairOf(at, before, after)) {
		c.queue = append(c.queue, func() { c.compareKeywords(at, before, after) })
	}
}

func (c *comparison) compareKeywords(at location, before, after any) {
	old, oldFlat := c.old.flatten(before)
	now, nowFlat := c.now.flatten(after)
	if !oldFlat || !nowFlat {
		old, now = keywordsOf(before), keywordsOf(after)
	}
	// A constraint may have moved into, or out of, a branch.
	for _, keyword := range []string{"$ref", "allOf", "anyOf", "oneOf"} {
		if (old[keyword] == nil) != (now[keyword] == nil) {
			at = at.indirectly()
		}
	}
	s := &keywordPair{c, at, old, now, map[string]bool{"$defs": true, "definitions": true}}
	s.compareValues()
	s.compareBranches()
	s.compareRest()
}

// A keywordPair holds the keywords of an old and a new subschema, and tracks
// which of them have been handled.
type keywordPair struct {
	*comparison
	location location
	was, is  jsontree.Object
	handled  map[string]bool
}

// take marks a keyword as handled, and returns its values.
func (s *keywordPair) take(keyword string) (before, after any) {
	s.handled[keyword] = true
	return s.was[keyword], s.is[keyword]
}

// takeAs is take for a keyword of a known type. A keyword of another type is
// left to compareRest, and both its values are zero.
func takeAs[T any](s *keywordPair, keyword string) (before, after T) {
	old, oldFits := s.was[keyword].(T)
	now, nowFits := s.is[keyword].(T)
	if !oldFits && s.was[keyword] != nil || !nowFits && s.is[keyword] != nil {
		return before, after
	}
	s.handled[keyword] = true
	return old, now
}

var annotations = []string{"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$comment"}

// compareRest fails closed: a keyword that no rule has handled is Undecided.
func (s *keywordPair) compareRest() {
	for _, keyword := range Keys(s.was, s.is) {
		before, was := s.was[keyword]
		after, is := s.is[keyword]
		switch {
		case s.handled[keyword] || was == is && reflect.DeepEqual(before, after):
		case keyword == "$schema" && s.old.dialect == s.now.dialect:
		case slices.Contains(annotations, keyword):
			s.edited(s.location, Reworded, keyword, before, after)
		default:
			s.edited(s.location, Undecided, keyword, before, after)
		}
	}
}
