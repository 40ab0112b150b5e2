// Package explain says what a config does with one caller's calls to one tool,
// without a gateway or a server. docs/overrides.md is its manual.
package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/internal/printable"
	"mcpgate/internal/server/config"
)

// A Question names a tool and a caller.
type Question struct {
	// Endpoint may be empty if only one could have the tool.
	Endpoint, Tool string
	// As is the caller's id. Attributes are NAME=VALUE, and take the place of those in a key file.
	As         string
	Attributes []string
}

// Answer returns the explanation as text.
func Answer(c *config.Config, q Question) (string, error) {
	t, err := findTool(c, q.Endpoint, strings.TrimSpace(q.Tool))
	if err != nil {
		return "", err
	}
	who, err := findCaller(c, t.endpoint, q)
	if err != nil {
		return "", err
	}
	r := report{tool: t, caller: who}
	r.line("Tool:     %s", t.summary())
	r.line("Caller:   %s", who.summary)
	r.verdict()
	r.ownRules()
	r.entries()
	return r.text.String(), nil
}

type report struct {
	tool   tool
	caller caller
	text   strings.Builder
}

// line escapes what it writes, since a lock file holds a server's text.
func (r *report) line(format string, args ...any) {
	r.text.WriteString(printable.Escape(strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", " ")) + "\n")
}

// A verdict is what one possible definition of the tool gives the caller.
type verdict struct {
	sees, calls, needsApproval bool
	why                        string
}

func (r *report) verdict() {
	var all []verdict
	for _, definition := range r.tool.definitions {
		all = append(all, r.verdictFor(definition))
	}
	answer := func(is func(verdict) bool, yes, no string) string {
		switch {
		case !slices.ContainsFunc(all, is):
			return no
		case slices.ContainsFunc(all, func(v verdict) bool { return !is(v) }):
			return "that depends on the server's definition"
		}
		return yes
	}
	sees, calls := "yes", "yes"
	if e := r.tool.endpoint; e.Search && !slices.ContainsFunc(e.Listed, r.tool.hasName) {
		sees = "yes, by search_tools"
	}
	if slices.ContainsFunc(all, func(v verdict) bool { return v.needsApproval }) {
		calls = "yes, but its definition decides whether a call needs approval"
	}
	if !slices.ContainsFunc(all, func(v verdict) bool { return !v.needsApproval }) {
		calls = "yes, once a call is approved"
	}
	r.line("Sees it:  %s", answer(func(v verdict) bool { return v.sees }, sees, "no"))
	r.line("May call: %s", answer(func(v verdict) bool { return v.calls }, calls, "no, "+all[0].why))
}

func (r *report) verdictFor(t *catalog.Tool) verdict {
	overrides, who := r.tool.endpoint.Overrides, r.caller.Caller
	fits := overrides.Fits(r.tool.origin(), t)
	switch {
	case r.caller.refused != "":
		return verdict{why: r.caller.refused}
	case r.tool.withheld != "":
		return verdict{why: r.tool.withheld}
	case !overrides.Serves(fits):
		return verdict{why: "the default is deny, and no override grants it"}
	}
	v := verdict{sees: true, calls: true}
	for _, fit := range fits {
		if o := fit.Entry; o.Require != nil && check(o.Require, who) != holds {
			return verdict{why: "the caller fails the require of " + o.Position()}
		}
		v.needsApproval = v.needsApproval || fit.Entry.Approver != nil
	}
	if err := t.Admit(who); err != nil {
		return verdict{why: "the caller fails an access rule of the catalog: " + err.Detail}
	}
	for _, fit := range fits {
		for _, argument := range fit.Entry.Arguments {
			if _, err := t.FixedValue(argument, who); err != nil && fit.Described && !replaced(fits, fit.Entry, setsArgument(argument.Name)) {
				return verdict{sees: true, why: fmt.Sprintf("the caller has no usable value for the argument %s of %s", argument.Name, fit.Entry.Position())}
			}
		}
	}
	return v
}

const holds = "holds"

func check(c *catalog.Condition, who catalog.Caller) string {
	switch ok, err := c.Holds(who); {
	case err != nil:
		return fmt.Sprintf("cannot be evaluated (%v)", err)
	case ok:
		return holds
	}
	return "fails"
}

// ownRules lists what the catalog itself demands.
func (r *report) ownRules() {
	if r.tool.source.Catalog == nil {
		return
	}
	t := r.tool.definitions[0]
	var lines []string
	if t.Public {
		lines = append(lines, "public: it needs no key, unless an override's require does")
	}
	if len(t.Access) > 0 {
		result := holds
		if t.Admit(r.caller.Caller) != nil {
			result = "fails"
		}
		lines = append(lines, fmt.Sprintf("access: %s: %s", strings.Join(t.Access, ", "), result))
	}
	if len(t.Scopes) > 0 {
		lines = append(lines, "scopes: the token must have "+strings.Join(t.Scopes, ", "))
	}
	for _, rule := range t.Rules() {
		lines = append(lines, "rule: "+rule)
	}
	for _, quota := range t.Quotas {
		lines = append(lines, fmt.Sprintf("quota: %s per %s%s", quota.Rate, quota.Per, r.countedAs(quota)))
	}
	if lines != nil {
		r.section(r.tool.source.Catalog.FileName+", the catalog", lines)
	}
}

func (r *report) section(title string, lines []string) {
	r.line("")
	r.line("%s", title)
	for _, line := range lines {
		r.line("  %s", line)
	}
}

var errNoCaller = errors.New("say who is calling: give --as NAME, or --attr NAME=VALUE")
