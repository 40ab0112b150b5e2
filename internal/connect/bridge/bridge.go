// Package bridge relays MCP between a host's standard streams and an HTTP endpoint.
//
// Messages are forwarded as they were written, with the headers and the session
// that HTTP needs. HTTP can lose a message, so the bridge also retries. Every
// request that is not cancelled gets exactly one response, and no write is sent
// twice without an idempotency key. The retry loop is in call.go.
package bridge

import (
	"context"
	"errors"
	"io"
	"log"
	"math"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/connect"
	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
	"mcpgate/mcpcore/stdio"
)

const (
	// callTimeout covers all the attempts of a call. It is longer than any timeout that a catalog can set.
	callTimeout = 11 * time.Minute
	// notifyTimeout is for a message that gets no response.
	notifyTimeout = 10 * time.Second
)

type bridge struct {
	client *client.Client
	out    *stdio.Writer
	log    *log.Logger
	// retryDelays has the wait before each retry.
	retryDelays []time.Duration

	session       session
	tools         toolCache
	unknownWrites unknownWrites

	calls   sync.Map // each *call in flight, by its id
	running sync.WaitGroup
}

// Run relays until in has ended and the calls in flight have finished. Only
// protocol messages go to out.
func Run(ctx context.Context, endpoint string, o connect.Options, in io.Reader, out io.Writer, logger *log.Logger) error {
	c, err := connect.NewClient(endpoint, o)
	if errors.Is(err, connect.ErrKeyPlaceholder) { // Listing tools and signing up need no key.
		logger.Printf("going on without a key: %v", err)
		c, err = connect.NewClient(endpoint, o.WithoutKey())
	}
	if err != nil {
		return err
	}
	if o.WithholdsKey(endpoint) {
		logger.Print("going on without the key: " + o.WhyWithheld())
	}
	if c.ExposesKey() {
		logger.Print("the key crosses the network unencrypted; use an https:// URL unless you trust that network")
	}
	// The delays are short because a host soon gives up on a call.
	retryDelays := []time.Duration{250 * time.Millisecond, time.Second, 3 * time.Second}
	b := &bridge{client: c, out: stdio.NewWriter(out), log: logger, retryDelays: retryDelays}
	return b.run(ctx, in)
}

func (b *bridge) run(ctx context.Context, in io.Reader) error {
	defer b.shutDown(ctx)
	// How large a message may be is for the server to decide.
	return stdio.Read(in, math.MaxInt, func(line stdio.Line) error {
		b.receive(ctx, line)
		return nil
	})
}

func (b *bridge) receive(ctx context.Context, line stdio.Line) {
	message := line.Message
	method := client.Text(message, "method")
	isResponse := method == "" && (client.Member(message, "result") != nil || client.Member(message, "error") != nil)
	switch {
	case line.Err != nil:
		replier := mcpcore.Replier{ID: line.ID}
		b.write(replier.Fail(line.Err).Body)
	case line.ID != nil && !isResponse:
		b.start(ctx, &call{id: line.ID, method: method, message: message})
	case method == "notifications/cancelled":
		b.cancel(ctx, message)
	case method == "notifications/initialized":
		b.notify(ctx, message) // This blocks, since a server may refuse a request that arrives first.
	default:
		b.running.Go(func() { b.notify(ctx, message) })
	}
}

func (b *bridge) start(ctx context.Context, c *call) {
	ctx, c.cancel = context.WithCancel(ctx)
	c.done = make(chan struct{})
	b.calls.Store(string(c.id), c)
	b.running.Go(func() {
		defer close(c.done)
		defer c.cancel()
		response := b.deliver(ctx, c)
		cancelled := ctx.Err() != nil
		// The key is saved first, because a retry may arrive as soon as the call is gone.
		if c.needsKeySaved(cancelled) {
			b.unknownWrites.add(c.keyed.fingerprint, c.keyed.key)
		}
		b.calls.CompareAndDelete(string(c.id), c)
		if !cancelled {
			b.write(response)
		}
	})
	if c.method == mcpcore.MethodInitialize {
		<-c.done // Later messages need the version and the session that it returns.
	}
}

// cancel aborts a call's HTTP request, which is how the modern version cancels.
// A legacy server needs the notification too.
func (b *bridge) cancel(ctx context.Context, notification jsontext.Value) {
	found, ok := b.calls.Load(string(client.Member(notification, "params", "requestId")))
	if !ok {
		return
	}
	c := found.(*call)
	c.cancel()
	<-c.done // A retry on the next line must find the saved key.
	if _, modern := client.DeclaredVersion(c.message); !modern {
		b.running.Go(func() { b.notify(ctx, notification) })
	}
}

// notify sends a notification, or the host's response to a server's request.
func (b *bridge) notify(ctx context.Context, message jsontext.Value) {
	ctx, cancel := context.WithTimeout(ctx, notifyTimeout)
	defer cancel()
	r, err := b.client.Post(ctx, message, b.session.current().Headers(message, nil), nil)
	if err != nil {
		b.log.Printf("a notification was not delivered: %v", connect.Explain(b.client, err))
	} else if r.Status/100 != 2 {
		b.log.Printf("a notification was refused with HTTP %d", r.Status)
	}
}

// shutDown cancels subscriptions, waits for the other calls, and ends the session.
func (b *bridge) shutDown(ctx context.Context) {
	for _, found := range b.calls.Range {
		if c := found.(*call); c.isSubscription() {
			c.cancel()
		}
	}
	b.running.Wait()
	conn := client.Conn{Client: b.client, Session: b.session.current()}
	conn.Close(ctx)
}

func (b *bridge) write(message jsontext.Value) {
	if err := b.out.Write(message); err != nil {
		b.log.Printf("the host cannot be written to: %v", err)
	}
}
