package catalog

import (
	"fmt"

	"mcpgate/internal/jsontree"
)

// Effect differs for two tools that may do different things with the same arguments at one
// upstream. It is the same in every process, and no description of a catalog's is part of it.
func (t *Tool) Effect() string {
	switch {
	case t.route != nil:
		r, b := *t.route, valueOr(t.route.body, body{})
		r.body = nil // which would print as an address
		return fmt.Sprintf("%#v %#v", r, b)
	case t.server != nil:
		schema, _ := jsontree.Decode(t.server.text) // It was parsed when the tool was listed.
		return fmt.Sprintf("%q %s", t.UpstreamName, jsontree.Canonical(schema))
	}
	return t.UpstreamName
}
