package diff

import (
	"slices"

	"mcpgate/catalog"
	"mcpgate/internal/review"
)

// listedOnly narrows a catalog and a list that has the tools for searching to what
// both can show. The tools that such a list leaves out have not been removed.
func (s scope) listedOnly(set, other *toolset) (narrowedSet, narrowedOther *toolset) {
	if set.catalog == nil || other.catalog != nil || !slices.ContainsFunc(other.listing.Tools, isSearchTool) ||
		slices.ContainsFunc(set.listing.Tools, isSearchTool) {
		return set, other
	}
	s.report.caveat("The endpoint has list: search, so only the tools that it lists were compared.")
	own := *set
	own.unlisted = func(name string) bool {
		return !slices.ContainsFunc(other.listing.Tools, func(d review.Definition) bool { return catalog.Match(name, d.Name) })
	}
	return &own, other.only(func(d review.Definition) bool { return !isSearchTool(d) })
}
