package catalog

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Overrides are what an endpoint's config says about the tools of its sources.
// docs/overrides.md is their manual. A nil *Overrides changes nothing.
type Overrides struct {
	// Deny serves only the tools that an entry grants.
	Deny    bool
	Entries []*Override
}

// An Override changes the tools that it matches. A zero field changes nothing.
type Override struct {
	// File and Line say where it is written.
	File  string
	Line  int
	Match Matcher

	Require  *Condition
	Allow    bool
	Approver *Condition

	Rules     []*CompiledRule
	Quotas    []Quota
	Arguments []*FixedArgument

	Name, Description string
	Write             *bool
	Idempotency       Idempotency
	Timeout           time.Duration

	Filter *Filter
	// MaxResultBytes points at 0 to lift a limit.
	MaxResultBytes   *int
	AuditedArguments []string
}

// Position is the entry's file and line.
func (o *Override) Position() string { return fmt.Sprintf("%s:%d", o.File, o.Line) }

// Grants reports whether the entry serves what it matches, under a default denial.
func (o *Override) Grants() bool { return o.Allow || o.Require != nil }

// Guards reports whether the entry has what no server's word can free a tool from.
func (o *Override) Guards() bool { return o.Require != nil || o.Approver != nil }

// SharedQuotas returns the entry's quotas, each of which counts all the tools that it matches together.
func (o *Override) SharedQuotas() []Quota {
	quotas := slices.Clone(o.Quotas)
	for i := range quotas {
		quotas[i].Shared = o.Match.String()
	}
	return quotas
}

// A CompiledRule is a rule over args, actor and policy that is not yet bound to a tool.
type CompiledRule struct {
	Rule

	rule rule
}

// CompileRule compiles a rule whose Error, if it has one, is a valid name.
func CompileRule(spec Rule) (*CompiledRule, error) {
	e, err := compileExpression(spec.Require)
	switch {
	case err != nil:
		return nil, fmt.Errorf("this is not valid CEL: %w", err)
	case !e.mayBeBool():
		return nil, errNotBool(e)
	}
	return &CompiledRule{spec, ruleOf(spec, e, "validation_failed")}, nil
}

// Attributes lists what the rule reads about the caller.
func (r *CompiledRule) Attributes() []Attribute { return r.rule.require.attributes() }

var errReadsArgs = errors.New("this sees only actor and policy: check args in rules")

func errNotBool(e *expression) error {
	return fmt.Errorf("this must be true or false, and is of type %s: compare it with something", e.result)
}

// An Origin is what overrides know of a source.
type Origin struct {
	Name, Prefix string
	// Trusted says that its tools' tags and hints are believed. Those of a catalog always are.
	Trusted bool
	// Locked says that its tools may be pinned, and then believed as well.
	Locked bool
}

// ForItems returns the tool that stands for the prompts and resources of a source,
// with what the entries that cover all of its reads set. It returns nil if they are denied.
func (o *Overrides) ForItems(from Origin) *Tool {
	t := &Tool{Idempotency: IdempotencyNone}
	if o == nil {
		return t
	}
	granted := !o.Deny
	for _, entry := range o.Entries {
		if entry.Match.CoversItems(from) {
			granted = granted || entry.Grants()
			t.addRequire(entry.Require)
			t.limitResults(entry)
		}
	}
	if !granted {
		return nil
	}
	return t
}

// LimitCallers reports whether they may keep anyone from a tool.
func (o *Overrides) LimitCallers() bool {
	return o != nil && (o.Deny || slices.ContainsFunc(o.Entries, func(entry *Override) bool { return entry.Require != nil }))
}

// MayUse reports false for a caller who can have nothing of a source, whatever the source lists.
func (o *Overrides) MayUse(from Origin, c Caller) bool {
	if o == nil {
		return true
	}
	granted := !o.Deny
	for _, entry := range o.Entries {
		covers := entry.Match.Covers(from)
		grants := !granted && entry.Grants() && entry.Match.mayGrant(from)
		switch {
		case !covers && !grants:
		case entry.Require.admits(c):
			granted = granted || grants
		case covers:
			return false
		}
	}
	return granted
}

// RenamesTo reports whether some entry may give a tool of a source this name, in either spelling.
func (o *Overrides) RenamesTo(from Origin, name string) bool {
	return o != nil && slices.ContainsFunc(o.Entries, func(entry *Override) bool {
		return entry.Name != "" && (name == entry.Name || name == PortableName(entry.Name)) && entry.Match.MayMatch(from)
	})
}
