package gate

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"mcpgate/catalog"
	"mcpgate/catalog/lockfile"
	"mcpgate/gate/identity"
	"mcpgate/gate/source"
	"mcpgate/mcpcore"
)

// unpinnedMemory is how long the metrics show the unpinned tools of a caller's list, after its last use.
const unpinnedMemory = 15 * time.Minute

// A Lock holds one MCP server to what a lock file has of it.
type Lock struct {
	pinned lockfile.Source
	log    *slog.Logger
	// logs is limited because each caller's private list may have other tools.
	logs *rate.Limiter

	mu     sync.Mutex
	logged string

	lastSeen atomic.Pointer[unpinnedList]
}

// An unpinnedList is a caller's list from which tools were withheld.
type unpinnedList struct {
	caller   string
	withheld int
	used     time.Time
}

// NewLock returns the lock of one source.
func NewLock(pinned lockfile.Source, log *slog.Logger) *Lock {
	return &Lock{pinned: pinned, log: log, logs: rate.NewLimiter(rate.Every(time.Minute), 5)}
}

// applyLock is the first step, since only the source's own list has the digests.
func (m *Mount) applyLock(listed *source.Contents) *source.Contents {
	var withheld []string
	pinned := listed.Tools.Edit(func(t *catalog.Tool) *catalog.Tool {
		if !m.Lock.pinned.Pins(t.UpstreamName, listed.Digests[t.UpstreamName]) {
			withheld = append(withheld, t.UpstreamName)
			return nil
		}
		marked := *t
		marked.Pinned = true
		return &marked
	})
	served := listed.With(pinned)
	served.Unlisted = nil // a tool that is not listed has no definition to check
	if withheld == nil {
		return served
	}

	rest := listed.Tools.Edit(func(t *catalog.Tool) *catalog.Tool {
		if pinned.Lookup(t.Name) != nil {
			return nil
		}
		return t
	})
	served.Unpinned.Names = withheld
	served.Unpinned.Tools, _ = m.overrides.Apply(m.origin, rest) // the failures show once the tools are pinned
	m.Lock.logWithheld(withheld)
	return served
}

func (k *Lock) logWithheld(tools []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if names := source.NameSome(tools); names != k.logged && k.logs.Allow() {
		k.logged = names
		k.log.Error("tools are withheld, since they differ from the lock file or are not in it; see `mcpgate diff --live`, then run `mcpgate lock`", "tools", names)
	}
}

// finish gives a list of tools the pinned instructions, and notes what it lacks. Caller is nil for the gateway's own.
func (k *Lock) finish(l *source.List, caller *identity.Caller) {
	l.InstructionsReplaced = l.Instructions != "" && l.Instructions != k.pinned.Instructions
	l.Instructions = k.pinned.Instructions
	switch last := k.lastSeen.Load(); {
	case caller == nil || l.Contents == nil:
	case l.Unpinned.Names != nil:
		k.lastSeen.Store(&unpinnedList{caller.ID, len(l.Unpinned.Names), time.Now()})
	case last != nil && last.caller == caller.ID:
		k.lastSeen.CompareAndSwap(last, nil)
	}
}

// countUnpinned counts the tools that are withheld from the gateway's own list or, if that is more, lately
// from a caller's. A server may show a changed tool to one caller only, and that must raise the alert too.
func (l listing) countUnpinned() (count int) {
	if l.mount.Lock == nil {
		return 0
	}
	if last := l.mount.Lock.lastSeen.Load(); last != nil && time.Since(last.used) < unpinnedMemory {
		count = last.withheld
	}
	if l.Contents != nil {
		count = max(count, len(l.Unpinned.Names))
	}
	return count
}

// unpinned finds a tool that the lock withholds, or returns nil.
func (l listing) unpinned(name string) *catalog.Tool {
	if l.Contents == nil || l.Unpinned.Tools == nil {
		return nil
	}
	return l.Unpinned.Tools.Lookup(name)
}

// errUnpinned explains a name that only the lock keeps from the caller, or returns nil.
func (c *call) errUnpinned(servers listings) *mcpcore.Error {
	for _, l := range servers {
		if tool := l.unpinned(c.calledAs); tool != nil && tool.Admit(c.caller.Caller) == nil {
			c.mount, c.record.withheldTool = l.mount, tool.Name
			return mcpcore.ToolWithheld.Errorf("%s is new or has changed at %s, so the call was not sent; the gateway's operator must first review it, and run `mcpgate lock`",
				tool.Name, l.mount.upstreamTitle())
		}
	}
	return nil
}

// lockProblems says how a source differs from its lock file.
func (l listing) lockProblems() (problems []string) {
	const remedy = "; see `mcpgate diff --live`, then run `mcpgate lock`"
	if l.Contents != nil && l.Unpinned.Names != nil {
		problems = append(problems, "these tools are withheld, since they differ from the lock file or are not in it: "+source.NameSome(l.Unpinned.Names)+remedy)
	}
	if l.InstructionsReplaced {
		problems = append(problems, "its instructions differ from the lock file, so the pinned ones are served"+remedy)
	}
	return problems
}

// outagesOnly leaves of each locked source only whether it answers. A model reads the problems
// in a search's result, and the others quote names and text that nobody has reviewed.
func (all listings) outagesOnly() listings {
	quiet := make(listings, len(all))
	for i, l := range all {
		if l.mount.Lock != nil {
			l.List = source.List{Err: l.Err}
		}
		quiet[i] = l
	}
	return quiet
}
