package diff

import (
	"os"
	"reflect"
	"slices"
	"time"

	"mcpgate/catalog"
	"mcpgate/catalog/lockfile"
)

var (
	upstreamChanged  = withoutValues(Looser, "calls, and the credentials that go with them, are sent to another upstream")
	argumentsChanged = withoutValues(Looser, "the arguments changed, and they may choose the code that runs or what it can reach")
	keyForwarded     = toggle(
		withoutValues(Looser, "the upstream now gets each caller's key"),
		withoutValues(Breaking, "the upstream no longer gets the caller's key"))
)

var sourceJudges = judges{
	"upstream.url":       upstreamChanged,
	"upstream.headers":   headersChanged,
	"upstream.query":     headersChanged,
	"upstream.callerKey": keyMoved,

	"upstream.oauth": judgeUpstreamOAuth,
	"mcp.oauth":      judgeUpstreamOAuth,

	"trusted": toggle(
		withoutValues(Looser, "the server's readOnlyHint and tags can now free a tool from require and approval, or grant it"),
		withoutValues(Breaking, "the server's readOnlyHint and tags no longer free or grant a tool that is not pinned")),

	"mcp.url":       upstreamChanged,
	"mcp.headers":   headersChanged,
	"mcp.query":     headersChanged,
	"mcp.callerKey": keyMoved,
	"mcp.command":   judgeCommand,
	"mcp.package":   judgePackage,
	"mcp.record":    judgeRecord,
	"mcp.bin":       withoutValues(Review, "the gateway runs another of the package's commands"),
	"mcp.args":      argumentsChanged,
	"mcp.env":       entries(withoutValues(Review, "is now set"), withoutValues(Review, "is no longer set"), withoutValues(Review, "has another value")),
	"mcp.dir":       withoutValues(Review, "the command runs in another folder, and a relative path in it leads to another file"),
	"mcp.shared": toggle(
		withoutValues(Looser, "all callers now share one process, and whatever it remembers"),
		withoutValues(Breaking, "callers no longer share a process, so one does not see what another left in it")),
	"mcp.acceptUnlisted": toggle(
		withoutValues(Looser, "tools that the server does not list may now be called, with any arguments"),
		withoutValues(Breaking, "tools that the server does not list can no longer be called")),
	"mcp.public": toggle(
		withoutValues(Looser, "anyone may now call the server's tools, with no credential"),
		withoutValues(Breaking, "callers with no credential can no longer call the server's tools")),
	"mcp.argumentChecks": toggle(
		withoutValues(Looser, "arguments that do not fit a tool's schema now reach the server"),
		withoutValues(Breaking, "arguments that do not fit a tool's schema no longer reach the server")),
	"mcp.maxProcesses": judgeCap,
	"mcp.timeout":      judgeTimeout,
	"mcp.idleTimeout":  judgeIdleTimeout,
}

func (s scope) compareSources(old, now endpoint) {
	successors := map[string]string{}
	compare := func(before, after source) {
		successors[before.Name] = after.Name
		s.compareSource(old, now, before, after)
		if before.Upstream.Hosted && after.Upstream.Hosted && !now.HasHostAuth() && before.MCP.Realm != after.MCP.Realm {
			s.add(Breaking, "callers get new, empty tenants at the host: theirs belong to the key file's path, or to the name of the endpoint with identify")
		}
	}
	// The source of a short form has its endpoint's name, which says nothing about it.
	named := !old.ShortForm && !now.ShortForm
	removed, added := pairUp(old.sources, now.sources, compare,
		func(a, b source) bool { return named && a.Name == b.Name && a.kind() == b.kind() },
		func(a, b source) bool { return a.Prefix == b.Prefix && a.sameDestination(b) },
		source.sameDestination,
		func(a, b source) bool { return a.Prefix == b.Prefix && a.kind() == b.kind() })
	for _, source := range removed {
		s.source = source.Name
		s.add(Breaking, "%s was removed, with all of its tools", source.kind())
	}
	for _, source := range added {
		s.reportNewSource(now, source)
	}
	if was, is := old.identifySource(), now.identifySource(); was != "" && is != "" && successors[was] != is {
		s.source = ""
		authorityChanged(s.in("auth.identify.source"), was, is)
	}
	if (old.Lock == nil || now.Lock == nil) && slices.ContainsFunc(now.sources, func(source source) bool { return source.MCP != nil && source.Package() == nil }) {
		s.report.caveat("A config does not show the tools of its MCP servers. To see those change, pin them with `mcpgate lock`.")
	}
}

func (e endpoint) identifySource() string {
	if e.Auth.Identify == nil {
		return ""
	}
	return e.Auth.Identify.Source
}

func (s source) kind() string {
	switch {
	case s.MCP == nil:
		return "the REST API"
	case s.Upstream.Hosted:
		return "the host"
	case s.MCP.Package != nil:
		return "the package"
	case s.MCP.Command == nil:
		return "the MCP server"
	}
	return "the command"
}

func (s source) sameDestination(other source) bool {
	destination := func(of source) []any {
		upstream, mcp := as[settings](of.settings["upstream"]), as[settings](of.settings["mcp"])
		return []any{upstream["url"], mcp["url"], mcp["command"], mcp["package"]}
	}
	return reflect.DeepEqual(destination(s), destination(other))
}

func (s scope) reportNewSource(e endpoint, added source) {
	s.source = added.Name
	switch {
	case added.MCP != nil && added.MCP.IsProcess():
		s.add(Looser, "%s is new: the gateway runs another program, as its own user", added.kind())
	case added.Upstream.Hosted:
		s.add(Looser, "the host is new: callers can publish code, and run it in the sandbox")
	case e.authMethod() == "host":
		s.add(Looser, "%s is new, and anyone who signs up at the host may use what the overrides allow", added.kind())
	case e.authMethod() == "none":
		s.add(Looser, "%s is new, and open to anyone", added.kind())
	case added.MCP != nil && e.Lock != nil:
		s.add(Review, "the MCP server is new")
	case added.MCP != nil && e.Overrides != nil:
		s.add(Review, "the MCP server is new, and callers may use whatever it lists and the overrides allow")
	case added.MCP != nil:
		s.add(Review, "the MCP server is new, and every caller may use whatever it lists")
	default:
		s.add(Review, "the REST API is new")
	}
	if added.Upstream.TakesCallersTokens() {
		s.in("oauth").add(Looser, "the upstream gets a token for each caller")
	}
	if added.ForwardKey {
		keyForwarded(s.in("forwardKey"), false, true)
	}
	if added.MCP != nil {
		s.compare(sourceJudges, unknownSecretField,
			settings{"mcp": settings{"shared": false, "acceptUnlisted": false, "public": false}},
			settings{"mcp": settings{"shared": added.MCP.Shared, "acceptUnlisted": added.MCP.AcceptUnlisted, "public": added.MCP.Public}})
		if e.Lock != nil {
			s.comparePins(lockfile.Source{}, e.Lock.Pinned[added.Name])
		}
		return
	}
	tools := e.served(added, added.Prefix)
	d := toolsDiff{now: newNameTable(tools, tools.listing)}
	for _, tool := range tools.listing.Tools {
		s.tool = tool.Name
		s.show(Note, "was added", nil, tool.Fields["description"])
		d.checkNewTool(s, tool.Name)
	}
}

func (s scope) compareSource(old, now endpoint, before, after source) {
	keyField, comparesKey := "forwardKey", true
	switch {
	case old.ShortForm && now.ShortForm:
		// The field is part of auth, and different methods have no settings in common.
		keyField, comparesKey = "auth.identify.forwardKey", old.authMethod() == now.authMethod()
	case old.ShortForm:
		s.source = after.Name
	default:
		s.source = before.Name
		if !now.ShortForm && before.Name != after.Name {
			s.in("name").show(Review, "metrics, audit lines and the URIs of resources have the new name", before.Name, after.Name)
		}
	}
	if comparesKey && before.ForwardKey != after.ForwardKey {
		keyForwarded(s.in(keyField), before.ForwardKey, after.ForwardKey)
	}
	s.compare(sourceJudges, unknownSecretField, before.settings, after.settings)

	renamed := before.Prefix != after.Prefix && !keepsAName(before, after)
	if renamed {
		s.in("prefix").show(Breaking, "every tool has a new name, and the old ones can no longer be called", before.Prefix+"*", after.Prefix+"*")
	}
	if before.MCP != nil {
		s.compareRecords(before.Package(), after.Package())
		s.compareLockedSource(old, now, before.Name, after.Name)
		s.compareServerEntries(old, now, before, after)
		return
	}
	// Under the same prefix, the tools' other changes show. Otherwise each would only be removed and added.
	oldTools := old.served(before, after.Prefix)
	if !renamed || oldTools == nil {
		oldTools = old.served(before, before.Prefix)
	}
	s.compareTools(oldTools, now.served(after, after.Prefix))

	oldFile, _ := os.Stat(before.Catalog.FileName) // This is nil for a built-in catalog, and SameFile is then false.
	nowFile, _ := os.Stat(after.Catalog.FileName)
	if os.SameFile(oldFile, nowFile) {
		s.report.caveat("Both configs read the same %s, so no edit of it shows. To see those, keep the old config in a folder with its own catalogs.", after.Catalog.FileName)
	}
}

// keepsAName reports whether any listed name outlasts a change of prefix, as when the prefix moves into the catalog.
func keepsAName(before, after source) bool {
	if before.MCP != nil {
		return false
	}
	now := after.tools.withPrefix(after.Prefix).catalog
	return slices.ContainsFunc(before.Catalog.Tools, func(t *catalog.Tool) bool {
		return now.Lookup(catalog.PortableName(before.Prefix+t.Name)) != nil
	})
}

func judgeCommand(s scope, before, after any) {
	if as[[]string](before)[0] != as[[]string](after)[0] {
		s.add(Looser, "the gateway runs another program")
	} else {
		argumentsChanged(s, before, after)
	}
}

func judgeIdleTimeout(s scope, before, after any) {
	if old, now := as[time.Duration](before), as[time.Duration](after); now < old {
		s.add(Review, "is cut from %s to %s, so the server forgets an idle caller sooner", old, now)
	} else {
		s.add(Note, "is raised from %s to %s", old, now)
	}
}
