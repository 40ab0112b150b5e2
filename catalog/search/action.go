package search

import (
	"net/http"
	"slices"
	"strings"

	"mcpgate/catalog"
)

// An action is a set of the things that a tool may do, or that a request may want done.
type action uint8

const (
	reads action = 1 << iota
	writes
	deletes
	unknown = reads | writes | deletes
)

// verbs holds the stems to which the thesaurus leads everyday verbs.
var verbs = map[string]action{"get": reads, "list": reads, "search": reads, "creat": writes, "updat": writes, "delet": deletes}

var (
	questionWords = setOf("what which who whom whose when where why how is are was were do does did has have am any")
	determiners   = setOf("a an the my our this")
)

// verbAction returns what the verb at the start of stems means.
func verbAction(stems []string) action {
	if len(stems) == 0 {
		return unknown
	}
	var a action
	terms, length := synonyms(stems)
	if length <= 1 { // "get rid of" does not get
		a = verbs[stems[0]]
	}
	for _, term := range terms {
		a |= verbs[term]
	}
	if a == 0 {
		return unknown
	}
	return a
}

// wantedAction reads a request's first words.
func wantedAction(words, stems []string) action {
	if len(words) > 0 && questionWords[words[0]] {
		return reads
	}
	a := verbAction(stems)
	if a == unknown && isCommand(words) {
		// There are few verbs for reading, so a command such as "pin the message" changes something.
		return writes | deletes
	}
	return a
}

func isCommand(words []string) bool { return len(words) > 1 && determiners[words[1]] }

// toolAction takes the stems of a tool's name and of its first sentence.
func toolAction(t *catalog.Tool, name, summary []string) action {
	said := verbAction(summary)
	switch {
	case !t.Write:
		return reads
	case strings.HasPrefix(t.Route, http.MethodDelete):
		return deletes
	case said == reads || said == deletes:
		return said
	case t.Route != "":
		return writes
	}
	// A tool of an MCP server counts as a write whenever the server gives no hint.
	if i := slices.IndexFunc(name, func(stem string) bool { return verbs[stem] != 0 }); i >= 0 {
		return verbs[name[i]]
	}
	return said
}

// impliedVerbs are what a route's method says, for tools that say it in other words.
func impliedVerbs(method, path string) string {
	one := strings.HasSuffix(path, "}")
	switch {
	case method == http.MethodGet && !one:
		return "get list"
	case method == http.MethodGet:
		return "get"
	case method == http.MethodPost && !one:
		return "create"
	case method == http.MethodPost, method == http.MethodPatch:
		return "update"
	case method == http.MethodPut:
		return "create update"
	case method == http.MethodDelete:
		return "delete"
	}
	return ""
}
