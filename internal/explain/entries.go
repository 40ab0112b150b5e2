package explain

import (
	"fmt"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/catalog/redact"
)

// entries lists each override that applies, or may.
func (r *report) entries() {
	overrides, shown := r.tool.endpoint.Overrides, false
	var all [][]catalog.Fit
	for _, definition := range r.tool.definitions {
		all = append(all, overrides.Fits(r.tool.origin(), definition))
	}
	for i := 0; overrides != nil && i < len(overrides.Entries); i++ {
		entry := overrides.Entries[i]
		var fits []catalog.Fit
		for _, each := range all {
			if j := slices.IndexFunc(each, func(f catalog.Fit) bool { return f.Entry == entry }); j >= 0 {
				fits = append(fits, each[j])
			}
		}
		if fits == nil {
			continue
		}
		described := slices.ContainsFunc(fits, func(f catalog.Fit) bool { return f.Described })
		lines := r.guards(entry, slices.ContainsFunc(fits, func(f catalog.Fit) bool { return f.Certain }))
		if described {
			lines = append(lines, r.settings(entry, all)...)
		}
		r.section(fmt.Sprintf("%s, for %s", entry.Position(), entry.Match), append(caveats(entry, fits, len(all)), lines...))
		shown = true
	}
	if !shown {
		r.section("No override applies.", nil)
	}
}

// caveats say how far an entry depends on a server's word. Fits has one for each of the tool's possible definitions that it applies to.
func caveats(entry *catalog.Override, fits []catalog.Fit, definitions int) (lines []string) {
	described := slices.DeleteFunc(slices.Clone(fits), func(f catalog.Fit) bool { return !f.Described })
	switch {
	case len(described) == definitions:
	case len(fits) < definitions:
		lines = append(lines, "whether this applies depends on the server's tags or readOnlyHint")
	case entry.Guards():
		lines = append(lines, "its require and approval apply whatever the server says of the tool, which is neither pinned nor trusted")
	}
	return lines
}

// guards lists the fields that decide who may call. Certain says whether the entry can grant the tool.
func (r *report) guards(o *catalog.Override, certain bool) (lines []string) {
	if o.Require != nil {
		lines = append(lines, fmt.Sprintf("require: %s: %s", o.Require.Text, check(o.Require, r.caller.Caller)))
	}
	switch {
	case !o.Grants() || !r.tool.endpoint.Overrides.Deny:
		if o.Allow {
			lines = append(lines, "allow: no effect, since the default is allow")
		}
	case certain:
		lines = append(lines, "grants the tool, under default: deny")
	default:
		lines = append(lines, "grants nothing, since the tool is neither pinned nor trusted")
	}
	if o.Approver != nil {
		lines = append(lines, "approval: by another person, for whom "+o.Approver.Text)
	}
	return lines
}

// settings lists an entry's other fields.
func (r *report) settings(o *catalog.Override, all [][]catalog.Fit) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	single := func(sets func(*catalog.Override) bool, format string, args ...any) {
		if !sets(o) {
			return
		}
		if !slices.ContainsFunc(all, func(fits []catalog.Fit) bool { return !replaced(fits, o, sets) }) {
			format += " (a later entry replaces this)"
		}
		add(format, args...)
	}
	for _, rule := range o.Rules {
		add("rule: %s", rule.Require)
	}
	for _, quota := range o.Quotas {
		add("quota: %s per %s%s, over all that this entry matches", quota.Rate, quota.Per, r.countedAs(quota))
	}
	for _, argument := range o.Arguments {
		value, err := r.tool.definitions[0].FixedValue(argument, r.caller.Caller)
		if err != nil {
			value = "no usable value, so calls are refused"
		}
		single(setsArgument(argument.Name), "argument %s: %s: %s", argument.Name, argument.Text, value)
	}
	single(func(o *catalog.Override) bool { return o.Name != "" }, "name: %s", o.Name)
	single(func(o *catalog.Override) bool { return o.Description != "" }, "description: %s", o.Description)
	single(func(o *catalog.Override) bool { return o.Timeout != 0 }, "timeout: %s", o.Timeout)
	single(func(o *catalog.Override) bool { return o.Idempotency != "" }, "idempotency: %s, for a write", o.Idempotency)
	if o.Write != nil {
		single(func(o *catalog.Override) bool { return o.Write != nil }, "write: %t", *o.Write)
	}
	if o.MaxResultBytes != nil {
		single(func(o *catalog.Override) bool { return o.MaxResultBytes != nil }, "maxResultBytes: %d", *o.MaxResultBytes)
	}
	if o.AuditedArguments != nil {
		add("audit: the values of %s", strings.Join(o.AuditedArguments, ", "))
	}
	return append(lines, r.filter(o.Filter)...)
}

func setsArgument(name string) func(*catalog.Override) bool {
	return func(o *catalog.Override) bool {
		return slices.ContainsFunc(o.Arguments, func(a *catalog.FixedArgument) bool { return a.Name == name })
	}
}

// replaced reports whether an entry after this one sets the same field.
func replaced(fits []catalog.Fit, entry *catalog.Override, sets func(*catalog.Override) bool) bool {
	i := slices.IndexFunc(fits, func(f catalog.Fit) bool { return f.Entry == entry })
	return i < 0 || slices.ContainsFunc(fits[i+1:], func(f catalog.Fit) bool { return f.Described && sets(f.Entry) })
}

func (r *report) filter(f *catalog.Filter) (lines []string) {
	if f == nil {
		return nil
	}
	suffix := ""
	if !f.AppliesTo(r.caller.Caller) {
		suffix = ": not for this caller"
	}
	paths := func(field string, paths []*redact.Path) {
		for _, path := range paths {
			lines = append(lines, fmt.Sprintf("%s: %s%s", field, path, suffix))
		}
	}
	condition := func(field string, c *catalog.Condition) {
		if c != nil {
			lines = append(lines, fmt.Sprintf("%s: %s: %s", field, c.Text, check(c, r.caller.Caller)))
		}
	}
	paths("hide", f.Hide)
	paths("keep", f.Keep)
	condition("when", f.When)
	condition("unless", f.Unless)
	return lines
}

func (r *report) countedAs(quota catalog.Quota) string {
	switch name, byAttribute := quota.Per.Attribute(); {
	case !byAttribute:
		return ""
	case r.caller.Actor[name] == "":
		return " (the caller has none, and is counted alone)"
	default:
		return " (" + r.caller.Actor[name] + ")"
	}
}
