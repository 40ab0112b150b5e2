package source

import (
	"time"

	"golang.org/x/sync/singleflight"

	"mcpgate/mcpcore"
)

const (
	// legacyTTL is the lifetime of a list whose server gives none, and maxTTL the longest that is obeyed.
	legacyTTL = time.Minute
	maxTTL    = 24 * time.Hour

	// CallTTL is the least time for which calls use a list, so that a lifetime of zero does not double every
	// call. For callGrace after that, they go on using it while a new one is fetched.
	CallTTL   = 5 * time.Second
	callGrace = 30 * time.Second

	// failurePause is how long a failure answers an owner's queries, before the server is asked again.
	failurePause = time.Second
	// A query waits for a new list at most staleWait if there is an old one, and troubledWait if the server is in trouble.
	staleWait    = 2 * time.Second
	troubledWait = 200 * time.Millisecond
)

// List returns one of a caller's lists. If the server is slow or fails, it returns
// the last list that there was, with an error, and the fetch goes on without it.
func (m *MCP) List(q Query) List {
	owner := m.ownerOf(q.Caller)
	if m.options.Command != nil && !m.sessions.Has(owner) {
		// A command is told nothing of its caller, so a new process would list the same.
		owner, q.Caller = gateway, nil
	}
	if q.PathToken != "" {
		owner += "\x00token " + q.PathToken
	}
	held := m.find(q.Kind, owner)
	if q.Freshness != Known {
		held = m.refresh(q, owner, held)
	}
	return m.listOf(q.Kind, held)
}

func (m *MCP) find(kind mcpcore.ListKind, owner string) *snapshot {
	held := m.lists.find(kind, owner)
	if held == nil && m.options.Command != nil {
		return m.lists.get(kind, gateway)
	}
	return held
}

// refresh returns a snapshot that is as fresh as a query asks, or else one with an error.
func (m *MCP) refresh(q Query, owner string, held *snapshot) *snapshot {
	changed, _ := m.lists.changed.GetIfPresent(owner)
	if held.satisfies(q, changed) {
		if q.Freshness == Recent && held.isDue(q.Arrived) {
			m.startFetch(q, owner, held.sharesFetch())
		}
		return held
	}

	timeout := time.NewTimer(max(m.patience(q, held), troubledWait))
	defer timeout.Stop()
	// Callers share the fetch of a public list, but not its failure or its delay. One that began too early is repeated.
	for shared := held.sharesFetch(); ; {
		select {
		case done := <-m.startFetch(q, owner, shared):
			switch got := done.Val.(fetched); {
			case got.owner != owner && (got.err != nil || !got.public):
				shared = false
			case got.err != nil || got.satisfies(q, changed):
				return got.snapshot
			}
		case <-timeout.C:
			return m.noteSlow(q.Kind, owner, held)
		}
	}
}

// satisfies reports whether a query can do without asking the server. Changed is
// when the server last said that the owner's lists had changed.
func (s *snapshot) satisfies(q Query, changed time.Time) bool {
	switch {
	case s == nil:
		return false
	case s.err != nil && s.contents != nil && q.Freshness == Recent: // a call goes on with the last good list
		return true
	case s.err != nil: // a request for this source alone waits for a first list that is on its way
		return time.Since(s.failed) < failurePause && (s.contents != nil || !q.Needed || !isSlow(s.err))
	case s.asked.Before(changed):
		return false
	}
	age := q.Arrived.Sub(s.asked)
	switch q.Freshness {
	case Recent:
		return age <= max(s.ttl, CallTTL)+callGrace
	case Current:
		return age <= s.ttl
	default:
		return age <= 0
	}
}

func (s *snapshot) sharesFetch() bool { return s != nil && s.public && s.err == nil }

// isDue reports whether a call that uses the list should have a new one fetched meanwhile.
func (s *snapshot) isDue(now time.Time) bool {
	if s.err != nil {
		return now.Sub(s.failed) > CallTTL
	}
	return now.Sub(s.asked) > max(s.ttl, CallTTL)
}

// patience is how long a query waits, so that a slow server does not delay what other sources have.
func (m *MCP) patience(q Query, held *snapshot) time.Duration {
	own := m.lists.get(mcpcore.ToolList, gateway)
	troubled := held != nil && held.err != nil || own != nil && own.err != nil && !isDenial(own.err)
	hasList, left := held != nil && held.contents != nil, time.Until(q.Deadline)
	switch {
	case q.Needed && (!hasList || q.Freshness == Fresh):
		return left
	case troubled:
		return troubledWait
	case hasList:
		return min(left, staleWait)
	}
	return left
}

// A fetched list is the answer that one owner got.
type fetched struct {
	*snapshot
	owner string
}

// startFetch asks the server for a list, unless that is under way. The fetch outlives the query.
func (m *MCP) startFetch(q Query, owner string, shared bool) <-chan singleflight.Result {
	key := owner
	if shared && owner != gateway {
		key = everyone
	}
	return m.lists.fetches.DoChan(q.Kind.Member+" "+key, func() (any, error) {
		got, err := m.fetch(q, owner)
		m.options.Metrics.countList(err)
		if err != nil {
			got = m.find(q.Kind, owner).with(err)
			if isDenial(err) && got.contents != nil { // what it may no longer see, it must not be shown
				got.contents, got.denied = nil, got.contents.Tools
			}
		}
		m.lists.put(q.Kind, owner, got)
		return fetched{got, owner}, nil
	})
}

// noteSlow records that a query gave up waiting, so that the next ones do not wait as long.
func (m *MCP) noteSlow(kind mcpcore.ListKind, owner string, held *snapshot) *snapshot {
	slow := held.with(mcpcore.UpstreamUnavailable.Errorf("%s is slow to answer %s", m.title(), kind.Method).CausedBy(errSlow).After(2 * time.Second))
	if m.find(kind, owner) == held { // or else the fetch has just ended
		m.lists.put(kind, owner, slow)
	}
	return slow
}

func (m *MCP) listOf(kind mcpcore.ListKind, s *snapshot) List {
	if s == nil {
		return List{Err: mcpcore.UpstreamUnavailable.Errorf("%s has not answered yet", m.title()).After(time.Second)}
	}
	own := m.lists.get(kind, gateway)
	list := List{Contents: s.contents, Denied: s.denied, Expires: s.asked.Add(s.ttl), Private: !s.public && (own == nil || own.contents != s.contents)}
	if s.err != nil {
		list.Err = new(*s.err) // the gate adds to an error's detail
	}
	if instructions := m.instructions.Load(); instructions != nil {
		list.Instructions = *instructions
	}
	return list
}
