package config

import (
	"slices"
	"strings"

	"mcpgate/internal/yamlfile"
)

// auditedAttributes reads audit.actor. An attribute may be written as in a rule, with actor. before it.
func (l *loader) auditedAttributes(endpoint *yamlfile.Node, auth Auth) (names []string) {
	if auth.SameAs != "" {
		auth = l.auths[auth.SameAs]
	}
	for _, n := range endpoint.Get("audit").Get("actor").Items() {
		name := strings.TrimPrefix(n.Text(), "actor.")
		if endpoint.Get("auth").Text() == "none" {
			n.Mistakef("with auth: none, callers have no attributes to audit: remove audit.actor")
		} else if advice := auth.missingAttribute("actor", name); advice != "" {
			n.Mistakef("this endpoint does not map actor.%s: %s", name, advice)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
