package openapi

import (
	"regexp"
	"strings"

	"mcpgate/internal/printable"
)

// Descriptions are cut to these many characters. They take up a model's context
// in every request, and some hosts refuse a tool's description beyond 1,024.
const (
	maxDescription         = 1024
	maxArgumentDescription = 512
)

// link matches a Markdown link. Its URL is long, and does not help a model choose a tool.
var link = regexp.MustCompile(`\[([^][\n]+)\]\((?:https?:|[/#])[^()\s]*\)`)

// cleanDescription removes URLs and invisible characters from a description, and
// shortens it at the end of a paragraph, a sentence or a word.
func cleanDescription(text string, limit int) string {
	var lines []string
	for line := range strings.Lines(link.ReplaceAllString(text, "$1")) {
		lines = append(lines, strings.TrimRight(printable.Blank(line), " "))
	}
	text = strings.TrimSpace(strings.Join(lines, "\n"))
	letters := []rune(text)
	if len(letters) <= limit {
		return text
	}
	text = string(letters[:limit-2])
	for _, end := range []string{"\n\n", ". ", " "} {
		if i := strings.LastIndex(text, end); i > len(text)/2 {
			return strings.TrimSpace(text[:i+1]) + " …"
		}
	}
	return text + " …"
}
