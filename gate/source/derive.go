package source

import (
	"slices"
	"sync"

	"mcpgate/catalog"
)

// With returns a list of tools that has other tools, and the same flaws, and unlisted and unpinned names.
func (c *Contents) With(tools *catalog.Catalog) *Contents {
	changed := newToolContents(tools)
	changed.Unlisted, changed.Unpinned, changed.Flaws = c.Unlisted, c.Unpinned, slices.Clip(c.Flaws)
	return changed
}

// A derivation is what was last made from a list. It lies in the list, so that both are freed together.
type derivation struct {
	mu       sync.Mutex
	owner    any
	contents *Contents
}

// Derive returns what derive makes of a list of tools. It calls derive again only for another owner.
func (c *Contents) Derive(owner any, derive func(*Contents) *Contents) *Contents {
	d := c.derived
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.owner != owner {
		d.contents, d.owner = derive(c), owner
	}
	return d.contents
}
