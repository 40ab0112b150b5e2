package client

import (
	"errors"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// KeyPlaceholder stands in a configuration where its owner is to put a key.
const KeyPlaceholder = "PASTE_YOUR_KEY_HERE"

// ErrNotAKey is the error for what a host passes on when a variable is not set.
var ErrNotAKey = errors.New("the key is a placeholder, such as a ${VARIABLE} that nothing expanded; set that variable where the host starts, or write the key in its place")

var (
	scheme      = regexp.MustCompile(`(?i)^(authorization:\s*)?bearer(\s+|$)`)
	placeholder = regexp.MustCompile(`^(\$\{.*\}|\$[A-Z_][A-Z0-9_]*|%\w+%|` + KeyPlaceholder + `)$`)
)

// CleanKey returns a key without what gets pasted along with one: blanks,
// quotes and "Bearer ".
func CleanKey(typed string) (string, error) {
	key := unwrap(scheme.ReplaceAllString(unwrap(typed), ""))
	switch {
	case placeholder.MatchString(key):
		return "", ErrNotAKey
	case strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", errors.New("the key holds a blank, a line break or a character outside ASCII; copy it again")
	}
	return key, nil
}

func unwrap(typed string) string { return strings.Trim(typed, " \t\r\n\u00a0\ufeff\"'") }

func withoutBOM(saved []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), saved)
	return decoded
}
