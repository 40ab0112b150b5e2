package review

import (
	"fmt"
	"slices"

	"mcpgate/internal/jsontree"
)

func (s *keywordPair) compareArrays() {
	s.compareSizes("Items")
	switch before, after := takeAs[bool](s, "uniqueItems"); {
	case after && !before:
		s.report(s.location, Narrowed, "may no longer repeat an item")
	case before && !after:
		s.report(s.location, Widened, "may now repeat an item")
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
		s.compare(s.location.at(fmt.Sprintf("[%d]", i)), item(oldFirst, i, oldRest), item(nowFirst, i, nowRest))
	}
	s.compareIfAny(s.location.at("[]"), oldRest, nowRest)
}

func (s *keywordPair) compareIfAny(at location, before, after any) {
	if before != nil || after != nil {
		s.compare(at, before, after)
	}
}

func (s *keywordPair) compareObjects() {
	s.compareSizes("Properties")
	s.compareRequired()
	oldNames, nowNames := s.take("propertyNames")
	s.compareIfAny(s.location.at("(propertyNames)"), oldNames, nowNames)
	s.compareByKey("patternProperties")

	before, after := takeAs[jsontree.Object](s, "properties")
	oldOthers, nowOthers := s.take("additionalProperties")
	for _, name := range Keys(before, after) {
		at := s.location.at("." + name)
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
		s.report(s.location, Narrowed, "now refuses undeclared properties")
	case was && !is:
		s.report(s.location, Widened, "now accepts undeclared properties")
	default:
		s.compareIfAny(s.location.at(".*"), oldOthers, nowOthers)
	}
}

func (s *keywordPair) compareRequired() {
	before, after := takeAs[[]any](s, "required")
	each := func(names, others []any, effect Effect, detail string) {
		for _, name := range names {
			if name, ok := name.(string); ok && !slices.Contains(others, any(name)) {
				s.report(s.location.at("."+name), effect, "%s", detail)
			}
		}
	}
	each(after, before, Narrowed, "is now required")
	each(before, after, Widened, "is no longer required")
}

// declare compares a new property with others, the additionalProperties that applied to it before.
func (s *keywordPair) declare(at location, others, property any) {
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

// withdraw compares a removed property with others, the additionalProperties that applies to it afterwards.
func (s *keywordPair) withdraw(at location, property, others any) {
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
