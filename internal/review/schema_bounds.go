package review

import (
	"cmp"
	"math/big"
	"strings"

	"mcpgate/internal/jsontree"
)

// rational reads a number, unless it is one that is too long to write out.
func rational(value any) *big.Rat {
	if digits, ok := value.(jsontree.Number); ok && len(digits) < 1000 && !strings.ContainsAny(string(digits), "eE") {
		r, _ := new(big.Rat).SetString(string(digits))
		return r
	}
	return nil
}

// numeric reports whether the keywords are numbers or absent on both sides, and
// if so marks them as handled.
func (s *keywordPair) numeric(keywords ...string) bool {
	for _, keyword := range keywords {
		for _, value := range []any{s.was[keyword], s.is[keyword]} {
			if value != nil && rational(value) == nil {
				return false
			}
		}
	}
	for _, keyword := range keywords {
		s.take(keyword)
	}
	return true
}

// The directions in which a bound gets stricter.
const (
	lower = 1
	upper = -1
)

// A bound is a lower limit. An upper limit is stored negated, so that a larger
// bound is always the stricter.
type bound struct {
	limit *big.Rat // nil for none
	open  int      // 1 if the limit itself is refused
	text  string
}

func readBound(keywords jsontree.Object, keyword string, direction int, integersOnly bool) bound {
	limit := rational(keywords[keyword])
	if limit == nil {
		return bound{text: "none"}
	}
	b := bound{limit: limit.Mul(limit, big.NewRat(int64(direction), 1)), text: keyword + " " + jsonText(keywords[keyword])}
	if strings.HasPrefix(keyword, "exclusive") {
		b.open = 1
	}
	if integersOnly && (b.open == 1 || !limit.IsInt()) { // round up to the first integer that passes
		floor := new(big.Int).Div(limit.Num(), limit.Denom())
		b.limit, b.open = limit.SetInt(floor.Add(floor, big.NewInt(1))), 0
	}
	return b
}

// compare is positive if b is the stricter.
func (b bound) compare(other bound) int {
	switch {
	case b.limit != nil && other.limit != nil:
		return cmp.Or(b.limit.Cmp(other.limit), b.open-other.open)
	case b.limit != nil:
		return 1
	case other.limit != nil:
		return -1
	}
	return 0
}

func stricter(a, b bound) bound {
	if b.compare(a) > 0 {
		return b
	}
	return a
}

func (s *keywordPair) compareBounds(before, after bound) {
	switch order := after.compare(before); {
	case order > 0:
		s.report(s.location, Narrowed, "has a tighter limit: %s, and had %s", after.text, before.text)
	case order < 0:
		s.report(s.location, Widened, "has a looser limit: %s, and had %s", after.text, before.text)
	}
}

func (s *keywordPair) compareNumbers(integersOnly bool) {
	end := func(closed, open string, direction int) {
		read := func(keywords jsontree.Object) bound {
			return stricter(readBound(keywords, closed, direction, integersOnly), readBound(keywords, open, direction, integersOnly))
		}
		if s.numeric(closed, open) {
			s.compareBounds(read(s.was), read(s.is))
		}
	}
	end("minimum", "exclusiveMinimum", lower)
	end("maximum", "exclusiveMaximum", upper)

	if !s.numeric("multipleOf") {
		return
	}
	// divides reports whether the multiples of b are all multiples of a.
	divides := func(a, b jsontree.Object) bool {
		step, other := rational(a["multipleOf"]), rational(b["multipleOf"])
		if other == nil && integersOnly {
			other = big.NewRat(1, 1)
		}
		return step == nil || step.Sign() == 0 || other != nil && other.Quo(other, step).IsInt()
	}
	if !divides(s.is, s.was) {
		s.edited(s.location, Narrowed, "multipleOf", s.was["multipleOf"], s.is["multipleOf"])
	}
	if !divides(s.was, s.is) {
		s.edited(s.location, Widened, "multipleOf", s.was["multipleOf"], s.is["multipleOf"])
	}
}

// compareSizes compares a pair such as minItems and maxItems.
func (s *keywordPair) compareSizes(of string) {
	if least := "min" + of; s.numeric(least) {
		zero := bound{limit: new(big.Rat), text: "none"}
		s.compareBounds(stricter(zero, readBound(s.was, least, lower, true)), stricter(zero, readBound(s.is, least, lower, true)))
	}
	if most := "max" + of; s.numeric(most) {
		s.compareBounds(readBound(s.was, most, upper, true), readBound(s.is, most, upper, true))
	}
}

func (s *keywordPair) compareStrings() {
	s.compareSizes("Length")
	switch before, after := takeAs[string](s, "pattern"); {
	case before == after:
	case before == "":
		s.report(s.location, Narrowed, "must now match %s", after)
	case after == "":
		s.report(s.location, Widened, "need no longer match %s", before)
	default:
		s.edited(s.location, Undecided, "pattern", before, after)
	}
}
