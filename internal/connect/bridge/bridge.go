// Package bridge relays MCP between a host's standard streams and an HTTP endpoint.
//
// Messages pass as they were written. The bridge adds what only HTTP has, the
// headers and the session, and makes up for what only HTTP does, which is to
// lose messages: every request that is not cancelled gets exactly one answer,
// and no write is sent twice without an idempotency key. Start at call.go.
package bridge

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

const (
	// callTimeout covers all the tries of a call, and outlasts the slowest tool that a catalog may have.
	callTimeout = 11 * time.Minute
	// noticeTimeout is for a message that gets no answer.
	noticeTimeout = 10 * time.Second
)

type bridge struct {
	client    *client.Client
	log       *log.Logger
	session   session
	tools     toolList
	unsettled unsettled

	calls   sync.Map // each *call in flight, by its id
	running sync.WaitGroup

	writing sync.Mutex
	out     io.Writer
}

// Run relays until in has ended and the calls in flight are answered. Only
// protocol goes to out.
func Run(c *client.Client, in io.Reader, out io.Writer, logger *log.Logger) error {
	b := &bridge{client: c, log: logger, out: out, session: session{client: c}}
	defer b.finish()
	lines := bufio.NewReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	for {
		line, err := lines.ReadBytes('\n')
		if line = bytes.Trim(line, "\ufeff \t\r\n"); len(line) > 0 {
			b.receive(line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (b *bridge) receive(message jsontext.Value) {
	id, method := client.Member(message, "id"), client.Text(message, "method")
	if id.Kind() != '"' && id.Kind() != '0' {
		id = nil
	}
	responds := method == "" && (client.Member(message, "result") != nil || client.Member(message, "error") != nil)
	switch {
	case !message.IsValid(mcpcore.Lenient...):
		b.refuse(id, mcpcore.ParseError.Errorf("this line is not JSON; write each message on one line"))
	case message.Kind() != '{':
		b.refuse(id, mcpcore.InvalidRequest.Errorf("this line is not a JSON-RPC object, and batches are not supported; write each message on a line of its own"))
	case id != nil && !responds:
		b.start(&call{bridge: b, id: id, method: method, message: message})
	case method == "notifications/cancelled":
		b.cancel(message)
	case method == "notifications/initialized":
		b.notify(message) // in line, since a server may refuse what overtakes it
	default:
		b.running.Go(func() { b.notify(message) })
	}
}

func (b *bridge) start(c *call) {
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel, c.done = cancel, make(chan struct{})
	b.calls.Store(string(c.id), c)
	b.running.Go(func() {
		defer close(c.done)
		defer cancel()
		answer := c.deliver(ctx)
		cancelled := ctx.Err() != nil // then the agent will not hear even of a success
		c.keepKey(cancelled)          // first, since a retry may follow as soon as the call is gone
		b.calls.CompareAndDelete(string(c.id), c)
		if !cancelled {
			b.write(answer)
		}
	})
	if c.method == mcpcore.MethodInitialize {
		<-c.done // what follows needs its version and session
	}
}

// cancel hangs up, which is all that the modern era asks. The older one wants to be told.
func (b *bridge) cancel(notice jsontext.Value) {
	found, ok := b.calls.Load(string(client.Member(notice, "params", "requestId")))
	if !ok {
		return
	}
	c := found.(*call)
	c.cancel()
	<-c.done // a retry on the next line must find its key
	if _, modern := client.Declared(c.message); !modern {
		b.running.Go(func() { b.notify(notice) })
	}
}

// notify sends a notification, or the host's response to a server's request.
func (b *bridge) notify(message jsontext.Value) {
	ctx, cancel := context.WithTimeout(context.Background(), noticeTimeout)
	defer cancel()
	r, err := b.client.Post(ctx, message, b.session.current().Headers(message, nil), nil)
	if err != nil {
		b.log.Printf("a notification was not delivered: %v", err)
	} else if r.Status/100 != 2 {
		b.log.Printf("a notification was refused with HTTP %d", r.Status)
	}
}

func (b *bridge) finish() {
	for _, found := range b.calls.Range {
		if c := found.(*call); c.endless() {
			c.cancel()
		}
	}
	b.running.Wait()
	(&client.Conn{Client: b.client, Session: b.session.current()}).Close()
}

func (b *bridge) refuse(id jsontext.Value, err *mcpcore.Error) {
	b.write((&mcpcore.Replier{ID: id}).Fail(err).Body)
}

// write puts valid JSON on one line. Its line breaks can only be between
// tokens, so dropping them changes nothing else.
func (b *bridge) write(message jsontext.Value) {
	line := bytes.Join(bytes.FieldsFunc(bytes.TrimSpace(message), func(r rune) bool { return r == '\n' || r == '\r' }), nil)
	b.writing.Lock()
	defer b.writing.Unlock()
	if _, err := b.out.Write(append(line, '\n')); err != nil {
		b.log.Printf("the host cannot be written to: %v", err)
	}
}
