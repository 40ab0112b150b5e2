package diff

import (
	"maps"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/catalog/redact"
	"mcpgate/internal/review"
)

// overrideJudges are for the fields that only an override can give a tool.
var overrideJudges = judges{
	"arguments": entries(
		withValues(Breaking, "is now set by the gateway, and a call with another value is refused"),
		withValues(Looser, "may now be chosen by the caller"),
		expression("the gateway sets it to another value")),
	"hide": judgeFilters(func(strict, lax []string) bool { return subset(lax, strict) }),
	"keep": judgeFilters(subset),
	"approval": members(catalog.SameExpression,
		withValues(Breaking, "a call now waits for the approval of such a person"),
		withValues(Looser, "a call no longer needs the approval of such a person")),
	"audit": members(equal,
		withValues(Review, "the values of these arguments are now logged"),
		withValues(Review, "the values of these arguments are no longer logged")),
	"maxResultBytes": judgeResultSize,
}

func (j judges) with(more judges) judges {
	all := maps.Clone(j)
	maps.Copy(all, more)
	return all
}

// served returns a catalog's tools as its endpoint serves them, or nil if the prefix makes a name too long.
// The overrides match under the source's own prefix, whichever the result has.
func (e endpoint) served(s source, prefix string) *toolset {
	set := s.tools.withPrefix(prefix)
	if set == nil || e.Overrides == nil {
		return set
	}
	own, _ := s.Catalog.WithPrefix(s.Prefix) // The config has checked the names, and that nothing fails.
	governed, _ := e.Overrides.Apply(s.Origin(), own)

	var definitions []review.Definition
	file, policies := *set.catalog, map[string]settings{}
	file.Catalog = file.Edit(func(plain *catalog.Tool) *catalog.Tool {
		ownName := s.Prefix + strings.TrimPrefix(plain.Name, prefix)
		found := governed.Lookup(ownName)
		if found == nil {
			set.denied = append(set.denied, plain.Name)
			return nil
		}
		t := *found
		if prefix != s.Prefix && t.Name == ownName {
			t.Name, t.Aliases = plain.Name, plain.Aliases
		}
		d := definitionOf(&t, false)
		i := slices.IndexFunc(set.listing.Tools, func(d review.Definition) bool { return d.Name == plain.Name })
		d.Name, d.Fields["inputSchema"] = t.Name, set.listing.Tools[i].Fields["inputSchema"]
		definitions = append(definitions, d)

		policy := set.policies[plain.Name]
		for _, fit := range e.Overrides.Fits(s.Origin(), own.Lookup(ownName)) {
			addRestrictions(policy, fit.Entry)
		}
		maps.Copy(policy, settings{"write": t.Write, "idempotency": string(t.Idempotency), "timeout": t.Timeout, "quotas": t.Quotas})
		if t.MaxResultBytes == 0 {
			delete(policy, "maxResultBytes")
		}
		policies[t.Name] = policy
		return &t
	})
	set.catalog, set.policies, set.listing = &file, policies, review.NewListing(definitions, review.Complete)
	return set
}

// deniesToolOf reports whether a tool that the other side serves is denied here, under any of its names.
func (set *toolset) deniesToolOf(other *toolset, name string) bool {
	return slices.ContainsFunc(set.denied, func(denied string) bool {
		return denied == name || other.catalog != nil && other.catalog.Lookup(denied) == other.catalog.Lookup(name)
	})
}

// addRestrictions adds to a tool's settings those of an entry that do not depend on the tool.
func addRestrictions(s settings, o *catalog.Override) {
	if o.Require != nil {
		appendTo(s, "access", readRule("", settings{"require": o.Require.Text}, "forbidden"))
	}
	for _, r := range o.Rules {
		appendTo(s, "rules", readRule("", settings{"require": r.Require, "error": r.Error, "detail": r.Detail}, "validation_failed"))
	}
	for _, argument := range o.Arguments {
		group(s, "arguments")[argument.Name] = argument.Text
	}
	if o.Approver != nil {
		appendTo(s, "approval", o.Approver.Text)
	}
	appendTo(s, "audit", o.AuditedArguments...)
	if o.MaxResultBytes != nil {
		s["maxResultBytes"] = *o.MaxResultBytes
	}
	if f := o.Filter; f != nil {
		for _, path := range f.Hide {
			appendTo(s, "hide", newFilter(f, path))
		}
		if f.Keep != nil {
			appendTo(s, "keep", newFilter(f, f.Keep...))
		}
	}
}

func appendTo[T any](s settings, field string, values ...T) {
	if len(values) > 0 {
		s[field] = append(as[[]T](s[field]), values...)
	}
}

// A filter is one path to hide, or all that one entry keeps, and the callers that it is for.
type filter struct {
	paths        []string
	when, unless string
}

func newFilter(f *catalog.Filter, paths ...*redact.Path) (result filter) {
	for _, path := range paths {
		result.paths = append(result.paths, path.String())
	}
	if f.When != nil {
		result.when = f.When.Text
	}
	if f.Unless != nil {
		result.unless = f.Unless.Text
	}
	return result
}

func (f filter) String() string {
	text := strings.Join(f.paths, ", ")
	if f.when != "" {
		text += " when " + f.when
	}
	if f.unless != "" {
		text += " unless " + f.unless
	}
	return text
}

func subset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(path string) bool { return !slices.Contains(all, path) })
}

// judgeFilters takes a function that reports whether the first paths remove all that the second do.
func judgeFilters(removesAll func(strict, lax []string) bool) judge {
	implies := func(strict, lax string) bool { return strict == "" || catalog.SameExpression(strict, lax) }
	unenforced := func(filters, by any) (texts []string) {
		for _, f := range as[[]filter](filters) {
			if !slices.ContainsFunc(as[[]filter](by), func(other filter) bool {
				return removesAll(other.paths, f.paths) && implies(other.when, f.when) && implies(other.unless, f.unless)
			}) {
				texts = append(texts, f.String())
			}
		}
		return texts
	}
	return func(s scope, before, after any) {
		if added := unenforced(after, before); added != nil {
			s.show(Breaking, "results may lack fields that they had", nil, added)
		}
		if removed := unenforced(before, after); removed != nil {
			s.show(Looser, "callers may get fields that were taken out", removed, nil)
		}
	}
}

// judgeResultSize takes 0 for no limit.
func judgeResultSize(s scope, before, after any) {
	if old, now := as[int](before), as[int](after); after == 0 || old > 0 && (after == nil || now > old) {
		s.show(Looser, "larger results now reach a model", before, after)
	} else {
		s.show(Review, "results that were whole may now be shortened", before, after)
	}
}
