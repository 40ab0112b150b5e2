package gate

import (
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/gate/source"
	"mcpgate/mcpcore"
)

// A step turns a source's tools into those that its endpoint serves. It must not change its argument.
type step func(*source.Contents) *source.Contents

// govern gives a source what its endpoint's config says about it. That lies outside
// the source, so that a reload of it restarts no process and fetches no list.
func (m *Mount) govern(e *Endpoint) {
	m.origin = catalog.Origin{Name: m.Name, Prefix: m.Prefix.Name, Trusted: m.Trusted || !m.isServer(), Locked: m.Lock.isReviewed()}
	m.overrides, m.steps = e.Overrides, nil
	m.itemTool = e.Overrides.ForItems(m.origin)
	if m.Lock.record() != nil { // a record signs no prompts or resources
		m.itemTool = nil
	}
	if m.Lock != nil {
		m.steps = append(m.steps, m.applyLock)
	}
	if e.Overrides != nil {
		m.steps = append(m.steps, m.applyOverrides)
	}
}

// list returns one of the source's lists as the endpoint serves it. Nothing else may call [Source.List].
func (m *Mount) list(q source.Query) listing {
	l := listing{m, m.Source.List(q)}
	if len(m.steps) > 0 && q.Kind == mcpcore.ToolList && l.Contents != nil {
		l.Contents = l.Derive(m, m.runSteps)
	}
	if m.Lock != nil && q.Kind == mcpcore.ToolList {
		m.Lock.finish(&l.List, q.Caller)
	}
	return l
}

func (m *Mount) runSteps(tools *source.Contents) *source.Contents {
	for _, step := range m.steps {
		tools = step(tools)
	}
	return tools
}

func (m *Mount) applyOverrides(listed *source.Contents) *source.Contents {
	tools, failures := m.overrides.Apply(m.origin, listed.Tools)
	served := listed.With(tools)
	for _, failure := range failures {
		served.Flaws = append(served.Flaws, failure.Flaw())
	}
	if listed.Unlisted != nil {
		served.Unlisted = func(name string) *catalog.Tool {
			tool := listed.Unlisted(name)
			if tool == nil || m.resemblesListed(listed, tool.Name) {
				return nil
			}
			return m.overrides.ApplyUnlisted(m.origin, tool)
		}
	}
	return served
}

// resemblesListed reports whether a server could take a name for one of those that it lists.
// Called as unlisted, that tool would escape its denial, or the entries that match its name.
func (m *Mount) resemblesListed(listed *source.Contents, name string) bool {
	name = catalog.PortableName(name)
	resembles := func(other string) bool { return strings.EqualFold(catalog.PortableName(other), name) }
	return slices.ContainsFunc(listed.Tools.Tools, func(t *catalog.Tool) bool { return resembles(t.Name) }) ||
		slices.ContainsFunc(listed.Flaws, func(f catalog.Flaw) bool { return resembles(m.Prefix.Name + f.Tool) })
}

// mayUse is false if the overrides leave the caller nothing of a source.
func (c *call) mayUse(m *Mount) bool {
	switch {
	case !m.overrides.LimitCallers():
		return true
	case m.isServer():
		return m.overrides.MayUse(m.origin, c.caller.Caller)
	}
	own := ownTools(m)
	return own.Contents != nil && slices.ContainsFunc(own.Tools.Tools, func(t *catalog.Tool) bool { return t.MeetsOverrides(c.caller.Caller) })
}

// ask returns the caller's list of a source. A server is not asked on behalf of a
// caller who may not use it, since that could open a session or start a process.
func (c *call) ask(m *Mount, q source.Query) listing {
	switch {
	case m.overrides == nil && m.itemTool != nil || !m.isServer():
		return m.list(q)
	case q.Kind != mcpcore.ToolList:
		if m.itemTool != nil && m.itemTool.MeetsOverrides(c.caller.Caller) {
			return m.list(q)
		}
		return listing{m, source.List{Contents: &source.Contents{}}}
	case c.mayUse(m):
		return m.list(q)
	}
	// The gateway's own list still says whose a name is. Each of its tools refuses this caller.
	return listing{m, source.List{Contents: ownTools(m).Contents}}
}

// problemsOf leaves out the sources that the caller may not use.
func (c *call) problemsOf(all listings, collisions []collision) []mcpcore.SourceProblem {
	return slices.DeleteFunc(slices.Clone(all), func(l listing) bool { return !c.mayUse(l.mount) }).problems(collisions)
}
