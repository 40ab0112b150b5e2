package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// A Failure is an entry that cannot be applied to a tool, which is therefore withheld.
type Failure struct {
	Entry *Override
	// Field is the path inside the entry.
	Field   Path
	Tool    *Tool
	Problem string
}

// Flaw reports the failure for a tool of an MCP server.
func (f Failure) Flaw() Flaw {
	problem := fmt.Sprintf("the override on line %d cannot be applied: %s", f.Entry.Line, f.Problem)
	return Flaw{Tool: shortText(cmp.Or(f.Tool.UpstreamName, f.Tool.Name), 128), Problem: shortText(problem, 300), Withheld: true, ByOverride: true}
}

// Apply returns the catalog as it is served. It lacks the tools that are denied, and those that have a failure.
func (o *Overrides) Apply(from Origin, c *Catalog) (served *Catalog, failures []Failure) {
	if o == nil {
		return c, nil
	}
	matched, newNames := selectorSet{}, map[string]*Tool{}
	served = c.Edit(func(original *Tool) *Tool {
		fits := o.Fits(from, original)
		matched.add(original.Name, fits)
		if !o.Serves(fits) {
			return nil
		}
		if len(fits) == 0 {
			return original
		}
		e := editor{catalog: c, original: original, newNames: newNames}
		t := e.apply(fits)
		failures = append(failures, e.failures...)
		return t
	})
	served.matched = matched
	return served, failures
}

// ApplyUnlisted is [Overrides.Apply] for the result of [Unlisted]. It returns nil if that is not served.
func (o *Overrides) ApplyUnlisted(from Origin, t *Tool) *Tool {
	fits := o.Fits(from, t)
	if !o.Serves(fits) {
		return nil
	}
	e := editor{catalog: &Catalog{}, original: t, newNames: map[string]*Tool{}}
	return e.apply(fits)
}

// Edit returns the catalog with each tool replaced by what edit returns: the tool, a changed copy, or nil to leave it out.
func (c *Catalog) Edit(edit func(*Tool) *Tool) *Catalog {
	edited := *c
	edited.Tools, edited.byName = nil, make(map[string]*Tool, len(c.byName))
	for _, original := range c.Tools {
		if t := edit(original); t != nil {
			edited.Tools = append(edited.Tools, t)
			edited.index(t.Name, t)
			for _, alias := range t.Aliases {
				edited.index(alias, t)
			}
		}
	}
	return &edited
}

// An editor applies entries to a copy of one tool.
type editor struct {
	catalog        *Catalog
	original, tool *Tool
	// newNames are those that the catalog's tools have been given, by portable spelling.
	newNames map[string]*Tool
	failures []Failure
}

// apply returns nil if there is a failure.
func (e *editor) apply(fits []Fit) *Tool {
	e.tool = e.original.clone()
	var described []*Override
	for _, fit := range fits {
		e.tool.addRequire(fit.Entry.Require)
		if fit.Entry.Approver != nil {
			e.tool.Approvers = append(e.tool.Approvers, fit.Entry.Approver)
		}
		if fit.Described {
			described = append(described, fit.Entry)
		}
	}
	e.setWrite(last(described, func(o *Override) bool { return o.Write != nil }))
	e.setName(last(described, func(o *Override) bool { return o.Name != "" }))
	for _, entry := range described {
		e.addRules(entry)
		e.fixArguments(entry)
		e.tool.limitCalls(entry)
		e.tool.limitResults(entry)
	}
	if len(e.failures) > 0 {
		return nil
	}
	e.catalog.relist(e.original, e.tool)
	e.tool.loosenOutput()
	return e.tool
}

func last(entries []*Override, sets func(*Override) bool) *Override {
	for _, entry := range slices.Backward(entries) {
		if sets(entry) {
			return entry
		}
	}
	return nil
}

func (e *editor) fail(entry *Override, problem error, field ...string) {
	e.failures = append(e.failures, Failure{entry, field, e.original, problem.Error()})
}

// clone returns a copy that can be added to.
func (t *Tool) clone() *Tool {
	c := *t
	c.Aliases, c.Quotas, c.rules = slices.Clip(t.Aliases), slices.Clip(t.Quotas), slices.Clip(t.rules)
	c.defaults, c.guarded = maps.Clone(t.defaults), selection{}
	c.guarded.merge(t.guarded)
	return &c
}

func (t *Tool) addRequire(c *Condition) {
	if c != nil {
		t.required = append(t.required, ruleOf(Rule{Require: c.Text}, c.compiled, "forbidden"))
	}
}

func (t *Tool) limitResults(entry *Override) {
	if entry.Filter != nil {
		t.Filters = append(t.Filters, *entry.Filter)
	}
	t.MaxResultBytes = valueOr(entry.MaxResultBytes, t.MaxResultBytes)
}

// limitCalls sets the fields that suit any tool.
func (t *Tool) limitCalls(entry *Override) {
	t.Description, t.Timeout = cmp.Or(entry.Description, t.Description), cmp.Or(entry.Timeout, t.Timeout)
	if t.Write { // a read can simply be repeated
		t.Idempotency = cmp.Or(entry.Idempotency, t.Idempotency)
	}
	t.Quotas = append(t.Quotas, entry.SharedQuotas()...)
	for _, name := range entry.AuditedArguments {
		if !slices.Contains(t.AuditedArguments, name) {
			t.AuditedArguments = append(t.AuditedArguments, name)
			t.guarded.at(name) // or a caller could keep the value out of the audit line
		}
	}
}

func (e *editor) setWrite(entry *Override) {
	switch t := e.tool; {
	case entry == nil || *entry.Write == t.Write:
	case t.Local():
		e.fail(entry, errors.New("a tool with an answer cannot write"), "write")
	case *entry.Write:
		t.Write, t.Idempotency = true, IdempotencyOptional
	default:
		t.Write, t.Idempotency = false, IdempotencyNone
	}
}

// setName keeps the old name as an alias, so that the retry of an earlier call is still recognized.
func (e *editor) setName(entry *Override) {
	t := e.tool
	if entry == nil || entry.Name == t.Name {
		return
	}
	portable := PortableName(entry.Name)
	if other := cmp.Or(e.newNames[portable], e.catalog.Lookup(portable)); other != nil && other != e.original {
		e.fail(entry, fmt.Errorf("the name %q already calls %s", entry.Name, other.Name), "name")
		return
	}
	e.newNames[portable] = e.original
	t.Aliases = append(slices.DeleteFunc(slices.Clone(t.Aliases), func(alias string) bool { return alias == entry.Name }), t.Name)
	t.Name, t.renamedFrom = entry.Name, t.Name
}

// OriginalName is the tool's listed name before any override.
func (t *Tool) OriginalName() string { return cmp.Or(t.renamedFrom, t.Name) }

func (e *editor) addRules(entry *Override) {
	t := e.tool
	for i, r := range entry.Rules {
		t.rules = append(t.rules, r.rule)
		t.guarded.merge(r.rule.require.reads["args"])

		declared := *t
		declared.schema, declared.shape = t.declared()
		var mistakes FieldErrors
		declared.checkReads(location{errors: &mistakes}, r.rule.require)
		for _, mistake := range mistakes {
			e.fail(entry, errors.New(mistake.Message), "rules", strconv.Itoa(i), "require")
		}
	}
}

func (e *editor) fixArguments(entry *Override) {
	for _, argument := range entry.Arguments {
		if err := e.tool.fix(argument); err != nil {
			e.fail(entry, err, "arguments", argument.Name)
		}
	}
}
