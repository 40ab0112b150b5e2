package redact

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/bom"
	"mcpgate/mcpcore"
)

const (
	// wholeStringBytes is the length up to which a string in JSON is never cut, so that ids, dates and the values of enums stay whole.
	wholeStringBytes = 64
	// An object with more than recordMembers is taken for a collection, like an array.
	recordMembers = 64
	// minMemberBytes is the least room that a record gives a member which it cuts.
	minMemberBytes = 128
	ellipsis       = "…"
)

// ErrTooLarge means that a value is over the limit, and has nothing to cut.
var ErrTooLarge = errors.New("it cannot be shortened")

// A Shortener cuts the parts of one answer down to a limit, and remembers what it cut.
type Shortener struct {
	// Limit is in bytes of UTF-8.
	Limit int

	cuts      []cut
	bytesRead int
}

// A cut is one array, object or string that has lost its end.
type cut struct {
	what        string
	kept, total int
	unit        string // "" if all of it is gone
	size        int    // in bytes, before the cut
}

// Value shortens a tool's value, which must be valid JSON. A string counts as the text that it holds.
func (s *Shortener) Value(value jsontext.Value) (jsontext.Value, error) {
	if value.Kind() == '"' {
		return appendQuoted(nil, s.text(unquote(value), s.Limit, "the text"), 1), nil
	}
	return s.json(value, s.Limit)
}

// Without takes a member out of an object, because a part of it would be of no use.
func (s *Shortener) Without(object jsontext.Value, name string) jsontext.Value {
	s.cuts = append(s.cuts, cut{what: memberPath("$", []byte(name)), size: len(member(object, name))})
	return with(object, []string{name}, nil)
}

// text shortens valid UTF-8. If that is a JSON object or array, it stays one.
func (s *Shortener) text(text []byte, room int, what string) []byte {
	if len(text) <= room {
		return text
	}
	if container := jsontext.Value(bom.Trim(text)); isContainer(container) && container.IsValid(mcpcore.Lenient...) {
		if short, err := s.json(container, room); err == nil {
			return short
		}
	}
	var short []byte
	if room >= len(ellipsis) {
		short = startOf(text, room-len(ellipsis))
	}
	s.cutString(what, short, text)
	if len(short) == 0 {
		return nil
	}
	return slices.Concat(short, []byte(ellipsis))
}

func (s *Shortener) cutString(what string, short, text []byte) {
	s.cuts = append(s.cuts, cut{what, utf8.RuneCount(short), utf8.RuneCount(text), "characters", len(text)})
}

// startOf returns the whole characters in the first bytes of a text.
func startOf(text []byte, size int) []byte {
	if len(text) <= size {
		return text
	}
	for size > 0 && !utf8.RuneStart(text[size]) {
		size--
	}
	return text[:size]
}

func (s *Shortener) json(value jsontext.Value, room int) (jsontext.Value, error) {
	if len(value) <= room && utf8.Valid(value) {
		return value, nil
	}
	short, fits := s.appendValue(nil, compact(value), room, place{path: "$"})
	if !fits {
		return nil, ErrTooLarge
	}
	return short, nil
}

// compact returns a copy of a value, without spaces or bad UTF-8.
func compact(value jsontext.Value) jsontext.Value {
	value = bytes.ToValidUTF8(value, []byte("\uFFFD"))
	_ = value.Compact() // it is valid
	return value
}

// A place locates a value.
type place struct {
	path   string
	depth  int
	quoted bool // it is in JSON that a string holds
}

// appendValue writes a compact value in at most room bytes. If it cannot, it writes nothing.
func (s *Shortener) appendValue(out []byte, value jsontext.Value, room int, at place) (_ []byte, fits bool) {
	switch {
	case len(value) <= room:
		return append(out, value...), true
	case isContainer(value) && room >= len("{}"):
		return s.appendContainer(out, value, room, at), true
	case value.Kind() == '"':
		return s.appendString(out, value, room, at)
	}
	return out, false
}

func (s *Shortener) appendString(out []byte, value jsontext.Value, room int, at place) (_ []byte, fits bool) {
	if room < wholeStringBytes {
		return out, false
	}
	if container, quoted := embedded(value); quoted == 1 && !at.quoted {
		container = compact(container)
		at.quoted = true
		// The start probably has as many escapes as the whole. At worst, every byte needs one.
		likely := int(0.95 * float64(room) * float64(len(container)) / float64(len(value)))
		for _, inner := range []int{likely, room/2 - 1} {
			cuts := len(s.cuts)
			text, fits := s.appendValue(nil, container, inner, at)
			if longer := appendQuoted(out, text, 1); fits && len(longer)-len(out) <= room {
				return longer, true
			}
			s.cuts = s.cuts[:cuts]
		}
	}

	text := unquote(value)
	if whole := appendQuoted(out, startOf(text, room), 1); len(whole)-len(out) <= room && len(text) <= room { // it had needless escapes
		return whole, true
	}
	if len(text) <= wholeStringBytes {
		return out, false
	}
	tooLong := func(size int) bool { return len(appendQuoted(nil, startOf(text, size), 1))+len(ellipsis) > room }
	short := startOf(text, sort.Search(min(room, len(text)), tooLong)-1)
	s.cutString(at.path, short, text)
	return appendQuoted(out, slices.Concat(short, []byte(ellipsis)), 1), true
}

// appendContainer gives all children the same room, so only the longest are cut. Where
// that would leave too little of each, a collection keeps its first children and loses the rest.
func (s *Shortener) appendContainer(out []byte, container jsontext.Value, room int, at place) []byte {
	pair, isObject := brackets(container), container.Kind() == '{'
	if s.bytesRead += 2 * len(container); s.bytesRead > maxReadBytes || at.depth > maxDepth {
		s.cuts = append(s.cuts, cut{what: "the contents of " + at.path, size: len(container)})
		return append(out, pair...)
	}

	var sizes []int32 // of the children that may stay
	total, least := 0, 0
	labels := len(container) // the brackets, commas and names
	for _, value := range children(container) {
		if total++; least < room || total <= recordMembers {
			sizes = append(sizes, int32(len(value)))
			least += min(len(value), room/4) + 1
		}
		labels -= len(value)
	}
	isRecord, share := isObject && total <= recordMembers, minMemberBytes
	if !isRecord {
		share = max(share, room/4)
	}
	allFit := func(share int) bool { return total == len(sizes) && labels+sumUpTo(sizes, share) <= room }
	share = largestShare(share, room, allFit)
	preferWhole := !isRecord && !allFit(share)

	end, kept := len(out)+room-1, 0
	out = append(out, pair[0])
	for name, value := range children(container) {
		longer := appendLabel(out, kept == 0, isObject, name)
		left, fits := end-len(longer), false
		switch {
		case len(value) <= left && (len(value) <= share || preferWhole):
			longer, fits = append(longer, value...), true
		case left >= share || kept == 0:
			next := place{fmt.Sprintf("%s[%d]", at.path, kept), at.depth + 1, at.quoted}
			if isObject {
				next.path = memberPath(at.path, name)
			}
			longer, fits = s.appendValue(longer, value, min(share, left), next)
		}
		if fits {
			out, kept = longer, kept+1
		} else if !isRecord {
			break
		}
	}
	if kept < total {
		unit := "items"
		if isObject {
			unit = "members"
		}
		s.cuts = append(s.cuts, cut{at.path, kept, total, unit, len(container)})
	}
	return append(out, pair[1])
}

// largestShare returns the largest share that fits, but no less than least.
func largestShare(least, most int, fits func(share int) bool) int {
	return least + sort.Search(max(0, most-least), func(more int) bool { return !fits(least + more + 1) })
}

func sumUpTo(sizes []int32, share int) (sum int) {
	for _, size := range sizes {
		sum += min(int(size), share)
	}
	return sum
}

var plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

const (
	maxNameBytes = 48
	maxPathBytes = 160
	maxCutsShown = 5
)

func memberPath(parent string, name []byte) string {
	if name = startOf(name, maxNameBytes); plainName.Match(name) {
		return parent + "." + string(name)
	}
	return parent + "[" + strconv.Quote(string(name)) + "]"
}

// Summary says what was cut, the largest first. It is "" if nothing was.
func (s *Shortener) Summary() string {
	slices.SortStableFunc(s.cuts, func(a, b cut) int { return cmp.Compare(b.size, a.size) })
	var shown []string
	for _, c := range s.cuts {
		switch text := c.String(); {
		case slices.Contains(shown, text): // the same cut, in a text and in structuredContent
		case len(shown) == maxCutsShown:
			return strings.Join(shown, "; ") + "; and there are more cuts"
		default:
			shown = append(shown, text)
		}
	}
	return strings.Join(shown, "; ")
}

func (c cut) String() string {
	what := c.what
	if len(what) > maxPathBytes {
		what = string(startOf([]byte(what), maxPathBytes)) + ellipsis
	}
	switch c.unit {
	case "":
		return fmt.Sprintf("left out %s (%d bytes)", what, c.size)
	case "members":
		return fmt.Sprintf("%s has %d of %d members", what, c.kept, c.total)
	}
	return fmt.Sprintf("%s has the first %d of %d %s", what, c.kept, c.total, c.unit)
}
