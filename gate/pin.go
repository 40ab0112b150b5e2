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

// A Lock holds one MCP server to what a lock file has of it, to what its package's record has, or to both.
type Lock struct {
	file   *lockfile.Source        // nil without a lock file
	signed func() *lockfile.Signed // nil unless the server is a package
	// pinnedIn and remedy are for messages.
	pinnedIn, remedy string

	log *slog.Logger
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

// NewLock returns the lock of one source, or nil if both file and signed are. What signed returns is
// never nil, and changes only when the server's lists are replaced too.
func NewLock(file *lockfile.Source, signed func() *lockfile.Signed, log *slog.Logger) *Lock {
	k := &Lock{file: file, signed: signed, log: log, logs: rate.NewLimiter(rate.Every(time.Minute), 5)}
	switch {
	case file == nil && signed == nil:
		return nil
	case file == nil:
		k.pinnedIn, k.remedy = "the signed record", "only what the server listed in the sandbox is served"
	case signed == nil:
		k.pinnedIn, k.remedy = "the lock file", "see `mcpgate diff --live`, then run `mcpgate lock`"
	default:
		k.pinnedIn, k.remedy = "the signed record or the lock file", "see `mcpgate diff --live`"
	}
	return k
}

// isReviewed reports whether an operator has seen the pinned tools. A notary signs what a server says, true or not.
func (k *Lock) isReviewed() bool { return k != nil && k.file != nil }

// record returns nil unless the source is a package.
func (k *Lock) record() *lockfile.Signed {
	if k == nil || k.signed == nil {
		return nil
	}
	return k.signed()
}

func (k *Lock) pins(name string, definition lockfile.Digest) bool {
	return (k.file == nil || k.file.Pins(name, definition)) && (k.signed == nil || k.signed().Pins(name, definition))
}

// pinOf returns what stands for a tool's pinned definition, or nil.
func (k *Lock) pinOf(name string) (pin []byte) {
	if k.isReviewed() {
		pin = append(pin, k.file.Tools[name]...)
	}
	if signed := k.record(); signed != nil {
		pin = append(pin, signed.Record...)
	}
	return pin
}

// applyLock is the first step, since only the source's own list has the digests.
func (m *Mount) applyLock(listed *source.Contents) *source.Contents {
	var withheld []string
	pinned := listed.Tools.Edit(func(t *catalog.Tool) *catalog.Tool {
		if !m.Lock.pins(t.UpstreamName, listed.Digests[t.UpstreamName]) {
			withheld = append(withheld, t.UpstreamName)
			return nil
		}
		marked := *t
		marked.Pinned = m.Lock.isReviewed()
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
		k.log.Error("tools are withheld, since they differ from "+k.pinnedIn+" or are not in it; "+k.remedy, "tools", names)
	}
}

// finish gives a list of tools the pinned instructions, and notes what it lacks. Caller is nil for the gateway's own.
func (k *Lock) finish(l *source.List, caller *identity.Caller) {
	given := l.Instructions
	if k.file != nil {
		l.Instructions = k.file.Instructions
	}
	if k.signed != nil && !k.signed().PinsInstructions(l.Instructions) {
		l.Instructions = ""
	}
	l.InstructionsReplaced = given != "" && given != l.Instructions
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
			why := "the gateway's operator must first review it, and run `mcpgate lock`"
			if l.mount.Lock.signed != nil {
				why = "it differs from " + l.mount.Lock.pinnedIn + ", or is not in it"
			}
			return mcpcore.ToolWithheld.Errorf("%s is new or has changed at %s, so the call was not sent; %s", tool.Name, l.mount.upstreamTitle(), why)
		}
	}
	return nil
}

// lockProblems says how a source differs from what is pinned.
func (l listing) lockProblems() (problems []string) {
	k := l.mount.Lock
	if l.Contents != nil && l.Unpinned.Names != nil {
		problems = append(problems, "these tools are withheld, since they differ from "+k.pinnedIn+" or are not in it: "+source.NameSome(l.Unpinned.Names)+"; "+k.remedy)
	}
	if l.InstructionsReplaced {
		served := "the pinned ones are"
		if l.Instructions == "" {
			served = "none are"
		}
		problems = append(problems, "its instructions differ from "+k.pinnedIn+", so "+served+" served; "+k.remedy)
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
