package gate

import (
	"fmt"
	"slices"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate/source"
	"mcpgate/internal/panics"
	"mcpgate/mcpcore"
)

// A listing is what one source has of one kind, for one caller.
type listing struct {
	mount *Mount
	source.List
}

// listings are those of several sources, in the order of the config.
type listings []listing

// isStranger reports whether the caller has yet to show a credential that the endpoint asks for.
func (c *call) isStranger() bool {
	return c.caller.IsAnonymous() && c.endpoint.Auth.Challenge() != nil
}

// queryOf asks a source for the caller's list. A stranger gets the gateway's own,
// so that nobody without a credential can open a session or start a process.
func (c *call) queryOf(m *Mount, kind mcpcore.ListKind, freshness source.Freshness) source.Query {
	q := source.Query{Kind: kind, Address: c.request.Address, Freshness: freshness, Arrived: c.arrived, Deadline: c.waitDeadline()}
	if returned := c.record.returned; !returned.IsZero() { // the proxy's clock started again with the response
		q.Deadline = returned.Add(time.Second)
	}
	q.PathToken = c.pathTokenFor(m)
	if !c.isStranger() {
		q.Caller = m.shown(c.caller)
	} else if !m.Public {
		q.Freshness = min(freshness, source.Recent)
	}
	return q
}

// listsFor returns the lists of the servers that a request may be for. If that is
// only one, it is worth a longer wait.
func (c *call) listsFor(servers []*Mount, kind mcpcore.ListKind, freshness source.Freshness) listings {
	if len(servers) != 1 {
		return c.lists(servers, kind, freshness)
	}
	q := c.queryOf(servers[0], kind, freshness)
	q.Needed, q.Deadline = true, c.arrived.Add(lastWait)
	return listings{c.ask(servers[0], q)}
}

// lists asks sources side by side, so that the slow ones cost one wait between them.
func (c *call) lists(mounts []*Mount, kind mcpcore.ListKind, freshness source.Freshness) listings {
	all := make(listings, len(mounts))
	var asking panics.WaitGroup
	for i, m := range mounts {
		ask := func() { all[i] = c.ask(m, c.queryOf(m, kind, freshness)) }
		if m.isServer() {
			asking.Go(ask)
		} else {
			ask()
		}
	}
	asking.Wait()
	return all
}

// catalogTools returns the tools of the endpoint's catalogs. Only these can be public, or have scopes.
func (e *Endpoint) catalogTools() (tools []*catalog.Tool) {
	for _, m := range e.catalogs {
		if own := ownTools(m); own.Contents != nil {
			tools = append(tools, own.Tools.Tools...)
		}
	}
	return tools
}

// ownTools returns the gateway's own list of a source's tools, as far as it is known.
func ownTools(m *Mount) listing {
	return m.list(source.Query{Kind: mcpcore.ToolList})
}

// lookup finds a tool by its name or an alias, or returns nil.
func (l listing) lookup(name string) *catalog.Tool {
	if l.Contents == nil {
		return nil
	}
	return l.Tools.Lookup(name)
}

// keeps reports whether a name is the source's. It keeps those of unpinned tools and, if it denies
// the caller, the names that it had. Otherwise their calls would move to another source with the same name.
func (l listing) keeps(name string) bool {
	return l.lookup(name) != nil || l.Denied != nil && l.Denied.Lookup(name) != nil || l.unpinned(name) != nil
}

// tools merges the lists, without the tools that lose a collision.
func (all listings) tools() (tools []*catalog.Tool) {
	for _, l := range all {
		if l.Contents == nil {
			continue
		}
		for _, tool := range l.Tools.Tools {
			if all.winnerOver(l, tool) == nil {
				tools = append(tools, tool)
			}
		}
	}
	return tools
}

// winnerOver returns the source that keeps the name of a tool in l, or nil if no other claims it.
func (all listings) winnerOver(l listing, tool *catalog.Tool) *Mount {
	for _, other := range all {
		if other.mount.rank < l.mount.rank && other.keeps(catalog.PortableName(tool.Name)) {
			return other.mount
		}
	}
	return nil
}

// A collision is a name that one source cannot list, because another does.
type collision struct {
	name          string
	loser, winner *Mount
}

func (all listings) toolCollisions() (found []collision) {
	for _, l := range all {
		if l.Contents == nil || l.mount.rank == 0 {
			continue
		}
		for _, tool := range l.Tools.Tools {
			if winner := all.winnerOver(l, tool); winner != nil {
				found = append(found, collision{tool.Name, l.mount, winner})
			}
		}
	}
	return found
}

// items merges lists of prompts, resources or templates.
func (all listings) items() (items []source.Item, collisions []collision) {
	winners := map[string]*Mount{}
	for _, l := range all {
		for _, item := range l.items() {
			if other := winners[item.Key]; other == nil || l.mount.rank < other.rank {
				winners[item.Key] = l.mount
			}
		}
	}
	listed := map[string]bool{}
	for _, l := range all {
		for _, item := range l.items() {
			if winner := winners[item.Key]; winner != l.mount {
				collisions = append(collisions, collision{item.Key, l.mount, winner})
			} else if !listed[item.Key] {
				items, listed[item.Key] = append(items, item), true
			}
		}
	}
	return items, collisions
}

func (l listing) items() []source.Item {
	if l.Contents == nil {
		return nil
	}
	return l.Items
}

func (l listing) withheld() (flaws []catalog.Flaw) {
	if l.Contents == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(l.Flaws), func(f catalog.Flaw) bool { return !f.Withheld })
}

// problems tell a client, and so doctor, what the merged list lacks. They stay
// short, with one example of each kind for a source.
func (all listings) problems(collisions []collision) (problems []mcpcore.SourceProblem) {
	for _, l := range all {
		add := func(count int, format string, args ...any) {
			problem := fmt.Sprintf(format, args...)
			if count > 1 {
				problem += fmt.Sprintf(" (and %d more)", count-1)
			}
			problems = append(problems, mcpcore.SourceProblem{Source: l.mount.Name, Problem: problem})
		}
		if l.Err != nil {
			add(1, "%s", l.Err.Detail)
		}
		for _, problem := range l.lockProblems() {
			add(1, "%s", problem)
		}
		if flaws := l.withheld(); len(flaws) > 0 {
			add(len(flaws), "%s is withheld: %s", mcpcore.Quote(flaws[0].Tool), flaws[0].Problem)
		}
		if lost := slices.DeleteFunc(slices.Clone(collisions), func(c collision) bool { return c.loser != l.mount }); len(lost) > 0 {
			add(len(lost), "%s is withheld: the source %s has that name too, so give one of them another prefix", mcpcore.Quote(lost[0].name), lost[0].winner.Name)
		}
	}
	return problems
}

// ttl is how long a client may keep the merged list: no longer than any part of it lives.
func (all listings) ttl() time.Duration {
	ttl := time.Minute
	for _, l := range all {
		if l.Err != nil {
			return 0
		}
		if !l.Expires.IsZero() {
			ttl = min(ttl, time.Until(l.Expires))
		}
	}
	return max(ttl, 0)
}
