package gate

import (
	"context"
	"net/http"
	"slices"

	"github.com/maypok86/otter/v2"

	"mcpgate/catalog"
	"mcpgate/gate/source"
	"mcpgate/mcpcore"
)

// findTool looks the tool up among the caller's, by its name or an alias. If a server's
// list lacks it, the server is asked again, so that a new tool can be called at once.
func findTool(ctx context.Context, c *call) *mcpcore.Reply {
	if !c.callsTool() {
		// The stages treat the reading of a prompt or a resource as a tool. It gets its rules in [findItem].
		c.tool = &catalog.Tool{Name: c.message.Method, Idempotency: catalog.IdempotencyNone}
		return nil
	}
	err := lookUpTool(c, source.Recent)
	if err != nil && len(c.serversFor(c.calledAs)) > 0 || err == nil && mayHaveBecomeAWrite(c) {
		err = lookUpAgain(ctx, c)
	}
	if err != nil {
		// A model can act on these only if they come as a tool's result.
		c.replier.ToolCall = c.replier.ToolCall || err.Code == 0
		return c.refuse(err)
	}
	if c.direct {
		c.replier.Form = mcpcore.KenweaDirect
	}
	c.replier.ToolCall = true
	return nil
}

// mayHaveBecomeAWrite is true if a server's read is called with an idempotency key. The
// client may have a newer list than this replica, and a read would run again on a retry.
func mayHaveBecomeAWrite(c *call) bool {
	if c.tool.Write || !c.mount.isServer() {
		return false
	}
	inMeta, _ := c.message.IdempotencyKey()
	return inMeta != "" || c.wrapperKey != "" || c.request.Headers.Get("idempotency-key") != "" ||
		mcpcore.Select(c.arguments, []string{"idempotencyKey"}) != nil
}

// lookUpAgain counts against the caller's rate, since it costs a server a list.
func lookUpAgain(ctx context.Context, c *call) *mcpcore.Error {
	switch {
	case c.authErr != nil: // the tool may be in the caller's own list
		return c.authErr
	case c.isStranger() && !c.namesPublicServer():
		return c.endpoint.Auth.Challenge()
	}
	if err := c.countCall(ctx); err != nil {
		return err
	}
	return lookUpTool(c, source.Fresh)
}

// namesPublicServer reports whether the server with the best claim to the called name is public.
func (c *call) namesPublicServer() bool {
	servers := c.serversFor(c.calledAs)
	return len(servers) > 0 && servers[0].Public
}

// lookUpTool sets the call's tool and its source. It asks only the sources whose prefix the name has.
func lookUpTool(c *call, freshness source.Freshness) *mcpcore.Error {
	for _, m := range c.endpoint.catalogs {
		l := m.list(c.queryOf(m, mcpcore.ToolList, freshness))
		if l.Contents == nil {
			return l.Err
		}
		if tool := l.lookup(c.calledAs); tool != nil {
			return c.useTool(l, tool)
		}
	}

	servers := c.listsFor(c.serversFor(c.calledAs), mcpcore.ToolList, freshness)
	for _, l := range servers {
		if tool := l.lookup(c.calledAs); tool != nil {
			return c.useTool(l, tool)
		}
		if l.keeps(c.calledAs) {
			break
		}
		// Sent as unlisted, a name such as a.b_c could run a.b.c without what its definition says.
		if tool := l.lookup(catalog.PortableName(c.calledAs)); tool != nil && l.Unlisted != nil {
			return c.useTool(l, tool)
		}
	}
	if err := c.errUnpinned(servers); err != nil {
		return err
	}
	// A name is unlisted, or unknown, only if every server that could have it has just said so.
	for _, l := range servers {
		if l.Err != nil {
			c.mount = l.mount // for the audit line
			l.Err.Detail += ", so the call was not sent"
			return l.Err
		}
	}
	for _, l := range servers {
		if name, found := l.mount.cutPrefix(c.calledAs); found && l.Contents != nil && l.Unlisted != nil {
			if tool := l.Unlisted(name); tool != nil && c.isUnlisted(freshness) {
				l.Private = true
				return c.useTool(l, tool)
			}
		}
	}
	return errUnknownTool(c)
}

// An unlistedName is one that a caller's lists lacked, just after they were fetched.
type unlistedName struct{ endpoint, caller, delegatedKey, name string }

func newUnlistedCache() *otter.Cache[unlistedName, struct{}] {
	return otter.Must(&otter.Options[unlistedName, struct{}]{
		MaximumSize:      50_000,
		ExpiryCalculator: otter.ExpiryWriting[unlistedName, struct{}](source.CallTTL),
	})
}

// isUnlisted reports whether lists that lack the called name are fresh enough to believe. What
// fresh ones have said holds for as long as a list does, so that not every call costs a list.
func (c *call) isUnlisted(freshness source.Freshness) bool {
	key := unlistedName{c.endpoint.Name, c.caller.ID, c.caller.DelegatedKey, c.calledAs}
	if freshness == source.Fresh {
		c.gate.unlisted.Set(key, struct{}{})
		return true
	}
	_, lately := c.gate.unlisted.GetIfPresent(key)
	return lately
}

// serversFor returns the servers whose prefix a name has, or whose tool an override may give it, by rank.
func (c *call) serversFor(name string) []*Mount {
	return slices.DeleteFunc(slices.Clone(c.endpoint.servers), func(m *Mount) bool {
		_, found := m.cutPrefix(name)
		renamed := c.callsTool() && m.overrides.RenamesTo(m.origin, name)
		return !found && !renamed
	})
}

// mirroredBy lists the arguments that the call's headers must agree with, since other
// proxies may have routed on the headers. Only the modern protocol has those.
func (c *call) mirroredBy(tool *catalog.Tool) []mcpcore.MirroredArgument {
	if !c.replier.Version.Modern() || c.wrapped {
		return nil
	}
	return tool.Mirrored
}

// useTool records the tool.
func (c *call) useTool(l listing, tool *catalog.Tool) *mcpcore.Error {
	if err := c.unquoteArguments(tool); err != nil {
		return err
	}
	for _, mirrored := range c.mirroredBy(tool) {
		if err := mirrored.Check(c.request.Headers, c.arguments); err != nil {
			return err
		}
	}
	c.tool, c.mount, c.listErr, c.record.tool = tool, l.mount, l.Err, tool.Name
	// These are as sent, in case the call is refused before they are checked.
	c.recordArguments(c.arguments)
	if l.Private && ownTools(l.mount).lookup(tool.Name) == nil { // the caller may have chosen the name
		c.record.tool = l.mount.Prefix.Name + "(other)"
	}
	return nil
}

func errUnknownTool(c *call) *mcpcore.Error {
	switch name := mcpcore.Quote(c.calledAs); {
	case c.direct:
		c.record.method = methodOther // it was no tool call after all
		return errNoSuchMethod(c)
	case c.wrapped:
		asResult := mcpcore.Kind{Name: mcpcore.UnknownTool.Name, Status: http.StatusNotFound}
		return asResult.Errorf("there is no tool named %s; %s finds those there are", name, mcpcore.SearchTools)
	case c.endpoint.Search:
		return mcpcore.UnknownTool.Errorf("there is no tool named %s; %s finds those there are", name, mcpcore.SearchTools)
	default:
		return mcpcore.UnknownTool.Errorf("there is no tool named %s; tools/list shows those there are", name)
	}
}
