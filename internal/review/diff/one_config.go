package diff

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/internal/review"
	"mcpgate/internal/server/config"
)

// compareWithConfig compares the catalogs of one endpoint with a side that is a catalog or a tools/list.
func (s scope) compareWithConfig(before, after *side, name string) error {
	endpoints, other, compare := before.endpoints, after.tools, s.compareTools
	if before.tools != nil {
		endpoints, other = after.endpoints, before.tools
		compare = func(ours, theirs *toolset) { s.compareTools(theirs, ours) }
	}
	e, err := pickEndpoint(endpoints, name)
	if err != nil {
		return err
	}
	s.report.caveat("Only one side is a config, so its upstream, auth and limits were not compared.")
	if other.catalog != nil {
		own, err := e.counterpartOf(other)
		if err == nil {
			compare(own, other)
		}
		return err
	}

	// A list with the tools for searching has only those others that the config keeps listed.
	searches := e.Search && slices.ContainsFunc(other.listing.Tools, isSearchTool)
	if searches {
		s.report.caveat("The endpoint has list: search, so only the tools that match listed were compared.")
	}
	for i, source := range e.sources {
		share := other.only(func(d review.Definition) bool { return e.ownerOf(d.Name) == i && (!searches || !isSearchTool(d)) })
		if source.MCP != nil {
			s.report.caveat("A config does not show the tools of an MCP server, so those of %s were not compared.", source.Name)
			continue
		}
		own := *e.served(source, source.Prefix)
		own.unlisted = func(name string) bool {
			return searches && !slices.ContainsFunc(e.Listed, func(pattern string) bool { return catalog.Match(pattern, name) }) &&
				!slices.ContainsFunc(share.listing.Tools, func(d review.Definition) bool { return catalog.Match(name, d.Name) })
		}
		compare(&own, share)
	}
	if strays := other.only(func(d review.Definition) bool { return e.ownerOf(d.Name) < 0 && (!searches || !isSearchTool(d)) }); len(strays.listing.Tools) > 0 {
		compare(&toolset{listing: review.NewListing(nil, review.Complete)}, strays)
	}
	return nil
}

func isSearchTool(d review.Definition) bool { return slices.Contains(config.SearchTools, d.Name) }

func pickEndpoint(endpoints []endpoint, name string) (endpoint, error) {
	var names []string
	for _, e := range endpoints {
		if e.Name == name || (name == "" && len(endpoints) == 1) {
			return e, nil
		}
		names = append(names, e.Name)
	}
	return endpoint{}, fmt.Errorf("say which endpoint of the config to compare: give --endpoint one of %s", strings.Join(names, ", "))
}

// counterpartOf returns the endpoint's only catalog, or else the one with the same name as other.
func (e endpoint) counterpartOf(other *toolset) (*toolset, error) {
	candidates := slices.DeleteFunc(slices.Clone(e.sources), func(s source) bool { return s.tools == nil })
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(candidates, func(s source) bool { return s.Catalog.Name != other.catalog.Name })
	}
	if len(candidates) != 1 {
		return nil, errors.New("the endpoint has no one catalog that matches the other side: give the two catalog files")
	}
	return candidates[0].tools, nil
}

// ownerOf returns the index of the source that a listed name belongs to, or -1. That is the
// one whose catalog has the name, or else the one with the longest prefix of it, an MCP server first.
func (e endpoint) ownerOf(name string) int {
	owner, longest := -1, -1
	for i, s := range e.sources {
		if e.Overrides.RenamesTo(s.Origin(), name) && (s.MCP != nil || e.served(s, s.Prefix).catalog.Lookup(name) != nil) {
			return i
		}
		if !catalog.Match(s.Prefix+"*", name) {
			continue
		}
		if s.Catalog != nil && s.Catalog.Lookup(catalog.PortableName(name[len(s.Prefix):])) != nil {
			return i
		}
		if order := cmp.Compare(len(s.Prefix), longest); order > 0 || order == 0 && s.MCP != nil {
			owner, longest = i, len(s.Prefix)
		}
	}
	return owner
}

// only returns a part of a tools/list.
func (set *toolset) only(keep func(review.Definition) bool) *toolset {
	filter := func(l review.Listing) review.Listing {
		return review.NewListing(slices.DeleteFunc(slices.Clone(l.Tools), func(d review.Definition) bool { return !keep(d) }), l.Coverage)
	}
	part := &toolset{listing: filter(set.listing)}
	if set.anonymous != nil {
		part.anonymous = new(filter(*set.anonymous))
	}
	return part
}
