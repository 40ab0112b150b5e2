package openapi

import (
	"regexp"
	"strings"

	"mcpgate/internal/printable"
)

// Descriptions are cut to these many characters. Every one is in a model's
// context on every turn, and some hosts refuse a tool's beyond 1,024.
const (
	maxDescription         = 1024
	maxArgumentDescription = 512
)

// link matches one in Markdown. Its address is long, and of no use in choosing a tool.
var link = regexp.MustCompile(`\[([^][\n]+)\]\((?:https?:|[/#])[^()\s]*\)`)

// prose tidies a description, and cuts it at a paragraph, a sentence or a word.
func prose(text string, most int) string {
	var lines []string
	for line := range strings.Lines(link.ReplaceAllString(text, "$1")) {
		lines = append(lines, strings.TrimRight(printable.Blank(line), " "))
	}
	text = strings.TrimSpace(strings.Join(lines, "\n"))
	letters := []rune(text)
	if len(letters) <= most {
		return text
	}
	text = string(letters[:most-2])
	for _, end := range []string{"\n\n", ". ", " "} {
		if i := strings.LastIndex(text, end); i > len(text)/2 {
			return strings.TrimSpace(text[:i+1]) + " …"
		}
	}
	return text + " …"
}
