// Package session keeps one MCP session, or one process, for each owner.
//
// Messages travel on the official SDK's transports, but not through its client,
// whose typed results lose digits and unknown members.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"mcpgate/gate/relay"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// A Server is what a handshake learned.
type Server struct {
	Version mcpcore.Version
	// Stateless is set for an HTTP server that gave no session id. Calls to it need no [Pool].
	Stateless    bool
	Instructions string

	Tools, Prompts, Resources, Completions bool
}

// Options configure a [Pool]. Each may be left out.
type Options struct {
	// Version is the gateway's own, which servers are told.
	Version string
	// IdleTimeout is how long an unused session is kept.
	IdleTimeout time.Duration
	// Timeout is the limit of a call. A process that ignores a ping for twice as long has hung.
	Timeout time.Duration
	// Max bounds the sessions, apart from the gateway's own.
	Max     int
	Log     *slog.Logger
	Metrics SourceMetrics
	// ListChanged is called when a server says that an owner's tools, prompts or
	// resources have changed. It must not block.
	ListChanged func(owner string)
	// StartFailed is called when an owner's process does not get through its handshake. It must not block.
	StartFailed func(owner string)
}

const (
	defaultIdleTimeout = 10 * time.Minute
	defaultTimeout     = time.Minute
	minStallWait       = 5 * time.Second
	defaultSessions    = 10_000
	defaultProcesses   = 16
)

// A Sender sends one HTTP request, at most once. [relay.Relay] is one.
type Sender interface {
	Send(context.Context, *upstream.Request) relay.Response
}

// OverHTTP returns a pool of Streamable HTTP sessions. The target is the path and the query.
func OverHTTP(sender Sender, cluster, target string, o Options) *Pool {
	o.Max = cmp.Or(o.Max, defaultSessions)
	p := newPool(o)
	server := &httpServer{sender: sender, cluster: cluster, target: target, deleting: make(chan struct{}, maxDeletes)}
	p.dial = func(owner string) (connection, error) {
		return &httpConnection{httpServer: server, listChanged: p.listChanged(owner)}, nil
	}
	return p
}

// A Command starts a server that speaks on its standard streams.
type Command struct {
	Args []string
	// Env is the whole environment, apart from PATH and HOME.
	Env map[string]string
	Dir string
	// Secrets are kept out of the log, as the values of Env are.
	Secrets []string
	// Confidential, while it is true, keeps the text that the server prints out of the log. It may be nil.
	Confidential *atomic.Bool
	// BeforeStart, if set, is called before each process, and an error keeps that from starting.
	BeforeStart func() error
}

// OverStdio returns a pool of processes.
func OverStdio(c Command, o Options) *Pool {
	o.Max = cmp.Or(o.Max, defaultProcesses)
	p := newPool(o)
	p.stdio = true
	p.dial = func(owner string) (connection, error) {
		return dialStdio(c, p.options.Log, p.stallWait, p.listChanged(owner))
	}
	return p
}

// ErrFull means that [Options.Max] is reached, and no session is idle.
var ErrFull = errors.New("every session or process that the source may have is busy")

var errClosed = errors.New("the source is shutting down")

// A StatusError is a handshake that got an HTTP error.
type StatusError struct{ Status int }

func (e *StatusError) Error() string {
	return fmt.Sprintf("the server answered with HTTP status %d", e.Status)
}
