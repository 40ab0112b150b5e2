package redact

import (
	"bytes"
	"regexp"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/theory/jsonpath/spec"
)

// checkMalformed fails if a string starts like JSON, and names something that a path would hide in it.
// The string is known not to be valid: it may hold NaN or several lines of JSON, or have been cut off.
func (f *Filter) checkMalformed(value jsontext.Value, steps []step) {
	if !mayHoldJSON(value) {
		return
	}
	text := bytes.TrimLeft(unquote(value), "\ufeff \t\r\n\"\\")
	if !bytes.HasPrefix(text, []byte("{")) && !bytes.HasPrefix(text, []byte("[")) {
		return
	}
	text = unescapeCodePoints(text)
	for _, s := range steps {
		if s.rule.keep != 0 || !f.read(len(text)) {
			continue
		}
		// A path that leads here and goes on by position, as $.a[*] does, needs no name to select something.
		names := namesSought(s.rest)
		if names == nil && !s.rest[0].IsDescendant() || slices.ContainsFunc(names, func(name string) bool { return hasWord(text, name) }) {
			f.fail(errMalformed)
		}
	}
}

// testedName finds a name in a test, as the library prints it.
var testedName = regexp.MustCompile(`\[("(?:[^"\\]|\\.)*")\]`)

// namesSought returns the names in the last segment that selects or tests any.
func namesSought(segments []*spec.Segment) (names []string) {
	for _, segment := range slices.Backward(segments) {
		for _, selector := range segment.Selectors() {
			switch selector := selector.(type) {
			case spec.Name:
				names = append(names, string(selector))
			case *spec.FilterSelector:
				for _, match := range testedName.FindAllStringSubmatch(selector.String(), -1) {
					names = append(names, string(unquote([]byte(match[1]))))
				}
			}
		}
		if names != nil {
			break
		}
	}
	return names
}

var codePoints = regexp.MustCompile(`(?:\\u[[:xdigit:]]{4})+`)

// unescapeCodePoints undoes the escapes in which Python writes a name that is not ASCII.
func unescapeCodePoints(text []byte) []byte {
	return codePoints.ReplaceAllFunc(text, func(escapes []byte) []byte {
		return unquote(slices.Concat([]byte(`"`), escapes, []byte(`"`)))
	})
}

// hasWord does not find ssn in classname.
func hasWord(text []byte, word string) bool {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' }
	for start := 0; start < len(text); start++ {
		i := bytes.Index(text[start:], []byte(word))
		if i < 0 {
			break
		}
		start += i
		if !inWord(utf8.DecodeLastRune(text[:start])) && !inWord(utf8.DecodeRune(text[start+len(word):])) {
			return true
		}
	}
	return false
}
