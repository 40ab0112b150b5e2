package source

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/wait"
	"mcpgate/mcpcore"
)

const (
	// checkInterval is how often a healthy server is checked. One that fails is checked sooner at first.
	checkInterval = 15 * time.Second
	// checkTimeout is how long a server may take before it counts as down.
	checkTimeout = 10 * time.Second
)

// Watch keeps the gateway's own list of tools, and so the source's health, up to date
// until the source is closed. It calls checked after each check.
func (m *MCP) Watch(checked func()) {
	failures, doubted := 0, false
	for first := true; m.lifetime.Err() == nil; first = false {
		err := m.check(doubted)
		switch {
		case m.lifetime.Err() != nil:
		case err != nil && failures == 0:
			m.log.Error("a source is down, so its tools cannot be listed or called", "error", err.Detail, "cause", err.Cause)
		case err == nil && (first || failures > 0):
			m.log.Info("a source is up")
		}
		checked()

		if err == nil {
			failures, doubted = 0, m.awaitFailedStart()
		} else {
			_ = wait.Sleep(m.lifetime, min(failurePause<<min(failures, 8), checkInterval))
			failures, doubted = failures+1, false
		}
	}
}

func (m *MCP) noteFailedStart(owner string) {
	select {
	case m.failedStarts <- owner:
	default:
	}
}

// awaitFailedStart waits for the next check of a healthy source, and reports whether a failed start cut that short.
func (m *MCP) awaitFailedStart() bool {
	_ = wait.Sleep(m.lifetime, failurePause) // however many starts fail
	select {
	case owner := <-m.failedStarts:
		// A process that is running says nothing of a new one. The gateway's own serves no caller
		// unless it is shared, and then there is no other owner.
		if owner != gateway {
			m.sessions.Forget(gateway)
		}
		return true
	case <-time.After(checkInterval - failurePause):
	case <-m.lifetime.Done():
	}
	return false
}

// Health returns why the source is down, or nil. A server that takes callers' keys is right to deny the gateway.
func (m *MCP) Health() *mcpcore.Error {
	err := m.List(Query{Kind: mcpcore.ToolList}).Err
	if err != nil && isDenial(err) && m.options.TakesCallersKeys {
		return nil
	}
	return err
}

// check leaves a healthy command alone unless it is doubted, so that its process can stop when idle.
// A server with a URL is pinged if its list is still good.
func (m *MCP) check(doubted bool) *mcpcore.Error {
	now := time.Now()
	q := Query{Kind: mcpcore.ToolList, Freshness: Fresh, Arrived: now, Deadline: now.Add(checkTimeout), Needed: true}
	own := m.lists.get(q.Kind, gateway)
	healthy := own != nil && own.err == nil
	if !healthy || doubted || m.options.Command == nil && (now.Sub(own.asked) > own.ttl || !m.answersPing(q)) {
		if m.sessions.Has(gateway) && m.sessions.Server(gateway).Stateless {
			m.sessions.Forget(gateway) // it may be another kind of server by now
		}
		m.List(q)
	}
	return m.Health()
}

func (m *MCP) answersPing(q Query) bool {
	ctx, cancel := context.WithTimeout(m.lifetime, checkTimeout/2)
	defer cancel()
	f := &fetch{MCP: m, query: q, server: m.sessions.Server(gateway)}
	defer f.close()
	method := mcpcore.MethodPing
	if f.server.Version.Modern() {
		method = mcpcore.MethodDiscover
	}
	_, err := f.ask(ctx, outgoing{method: method})
	return err == nil || errors.Is(err, errNoSuchMethod)
}
