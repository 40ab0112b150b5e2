package catalog

import "slices"

// MayFilter reports whether some hide or keep could apply to a result of a source, whatever that lists.
func (o *Overrides) MayFilter(from Origin) bool {
	return o != nil && slices.ContainsFunc(o.Entries, func(entry *Override) bool { return entry.Filter != nil && entry.Match.MayMatch(from) })
}
