package gate

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"mcpgate/gate/source"
	"mcpgate/gate/upstream"
	"mcpgate/internal/printable"
)

const (
	maxCauseBytes = 300
	// minSecretBytes is the shortest word that is redacted. Shorter ones would match everywhere.
	minSecretBytes = 4
)

// causeOf tells the operator why a call failed: more than the client is told, since
// it may name internal addresses. It is "" for a call that the upstream refused.
func causeOf(c *call, result *source.Result) string {
	switch {
	case c.delivery != upstream.Answered:
		return cmp.Or(c.deliveryCause, result.Err.Detail)
	case result.Outcome == source.Refused && !result.OwnCredentialRejected:
		return ""
	case result.Outcome == source.DoneWithError: // the body is the caller's data, and no error message
		return result.Err.Detail
	}
	cause := fmt.Sprint("status ", c.response.Status)
	if excerpt := redactedExcerpt(c); excerpt != "" {
		cause += ": " + excerpt
	}
	return cause
}

// redactedExcerpt returns the start of the response's body. An error message often
// quotes the request, so every word of the arguments and credentials is taken out.
func redactedExcerpt(c *call) string {
	if c.tool.SecretResult || c.sent.tooLarge || isCompressed(c.response.Headers) {
		return ""
	}
	secrets := map[string]bool{}
	addWords := func(text string) {
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			if len(word) >= minSecretBytes {
				secrets[word] = true
			}
		}
	}
	addWords(string(c.sent.arguments))
	addWords(c.sent.target)
	addWords(string(c.sent.body))
	for _, header := range c.sent.headers {
		addWords(header.Value)
	}
	// The longest first, so that no word is left half redacted.
	var pairs []string
	for _, word := range slices.SortedFunc(maps.Keys(secrets), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, word, "***")
	}

	start := c.response.Body[:min(len(c.response.Body), 2*smallBodyBytes)]
	excerpt := printable.Line(strings.NewReplacer(pairs...).Replace(string(bytes.ToValidUTF8(start, nil))))
	return strings.ToValidUTF8(excerpt[:min(len(excerpt), maxCauseBytes)], "")
}
