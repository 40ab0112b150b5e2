package review

import (
	"fmt"
	"slices"

	"mcpgate/internal/jsontree"
)

func (s *sides) compareArrays() {
	s.compareSizes("Items")
	switch before, after := takeAs[bool](s, "uniqueItems"); {
	case after && !before:
		s.report(s.place, Narrowed, "may no longer repeat an item")
	case before && !after:
		s.report(s.place, Widened, "may now repeat an item")
	}
	oldFirst, nowFirst := takeAs[[]any](s, "prefixItems")
	oldRest, nowRest := s.take("items")
	item := func(first []any, i int, rest any) any {
		if i < len(first) {
			return first[i]
		}
		return rest
	}
	for i := range max(len(oldFirst), len(nowFirst)) {
		s.compare(s.place.at(fmt.Sprintf("[%d]", i)), item(oldFirst, i, oldRest), item(nowFirst, i, nowRest))
	}
	s.compareIfAny(s.place.at("[]"), oldRest, nowRest)
}

func (s *sides) compareIfAny(at place, before, after any) {
	if before != nil || after != nil {
		s.compare(at, before, after)
	}
}

func (s *sides) compareObjects() {
	s.compareSizes("Properties")
	s.compareRequired()
	oldNames, nowNames := s.take("propertyNames")
	s.compareIfAny(s.place.at("(propertyNames)"), oldNames, nowNames)
	s.compareByKey("patternProperties")

	before, after := takeAs[jsontree.Object](s, "properties")
	oldOthers, nowOthers := s.take("additionalProperties")
	for _, name := range Keys(before, after) {
		at := s.place.at("." + name)
		old, was := before[name]
		now, is := after[name]
		switch {
		case was && is:
			s.compare(at, old, now)
		case s.was["patternProperties"] != nil || s.is["patternProperties"] != nil:
			s.edited(at, Undecided, "a property beside patternProperties", old, now)
		case is:
			s.declare(at, oldOthers, now)
		default:
			s.withdraw(at, old, nowOthers)
		}
	}
	switch was, is := oldOthers == false, nowOthers == false; {
	case is && !was:
		s.report(s.place, Narrowed, "now refuses undeclared properties")
	case was && !is:
		s.report(s.place, Widened, "now accepts undeclared properties")
	default:
		s.compareIfAny(s.place.at(".*"), oldOthers, nowOthers)
	}
}

func (s *sides) compareRequired() {
	before, after := takeAs[[]any](s, "required")
	each := func(names, others []any, effect Effect, detail string) {
		for _, name := range names {
			if name, ok := name.(string); ok && !slices.Contains(others, any(name)) {
				s.report(s.place.at("."+name), effect, "%s", detail)
			}
		}
	}
	each(after, before, Narrowed, "is now required")
	each(before, after, Widened, "is no longer required")
}

// declare judges a new property, which others governed until now.
func (s *sides) declare(at place, others, property any) {
	switch {
	case others == false && property != false:
		s.report(at, Widened, "is new, and was refused")
	case len(keywordsOf(others)) == 0 && property != false:
		s.report(at, Declared, "is new")
	default:
		s.compare(at, others, property)
		return
	}
	s.changes[len(s.changes)-1].After = property
}

// withdraw judges a property that others govern from now on.
func (s *sides) withdraw(at place, property, others any) {
	switch {
	case others == false && property != false:
		s.report(at, Narrowed, "is gone, and is now refused")
	case len(keywordsOf(others)) == 0 && property != false:
		s.report(at, Withdrawn, "is no longer declared")
		for keyword := range keywordsOf(property) {
			if !slices.Contains(annotations, keyword) {
				s.report(at, Widened, "is no longer checked")
				break
			}
		}
	default:
		s.compare(at, property, others)
	}
}
