package source

import "strings"

// A Prefix keeps one source's names apart from another's. The zero value changes nothing.
type Prefix struct {
	// Name goes before the names of tools, prompts and resources, and URI before a resource's URI.
	Name, URI string
}

// NewPrefix returns the prefix of a source. A URI gets the source's name as part of
// its scheme, as in wiki+file:///a, so that it stays a URI and a template stays a template.
func NewPrefix(source, prefix string) Prefix {
	if prefix == "" {
		return Prefix{}
	}
	return Prefix{Name: prefix, URI: strings.ReplaceAll(strings.ToLower(source), "_", "-") + "+"}
}
