package session

import (
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// maxNotices bounds the notifications and responses that wait for a process to read them.
const maxNotices = 256

// A stdioConnection is a session with a process. One goroutine does all the
// writing, so that a process that does not read blocks no caller.
type stdioConnection struct {
	process     *process
	conn        mcp.Connection
	listChanged func()

	requests chan *pendingCall
	notices  chan jsonrpc.Message
	pending  sync.Map      // of jsonrpc.ID to *pendingCall
	done     chan struct{} // closed when the process has exited, and its output is read

	usable    context.Context
	giveUp    context.CancelFunc
	stallWait time.Duration
	// ping is set while the process has sent no message since it was pinged.
	ping atomic.Pointer[jsonrpc.Request]
}

type pendingCall struct {
	*call
	// offset is where the request starts in the process's input.
	offset   atomic.Int64
	response chan *jsonrpc.Response
	failure  chan *failure
}

func dialStdio(c Command, log *slog.Logger, stallWait time.Duration, listChanged func()) (connection, error) {
	process, err := startProcess(c, log)
	if err != nil {
		return nil, err
	}
	s := &stdioConnection{
		process: process, listChanged: listChanged, stallWait: stallWait,
		requests: make(chan *pendingCall), notices: make(chan jsonrpc.Message, maxNotices), done: make(chan struct{}),
	}
	s.usable, s.giveUp = context.WithCancel(context.Background())
	messages, filtered := io.Pipe()
	transport := mcp.IOTransport{Reader: messages, Writer: process, MaxLineLength: -1} // filter limits it
	s.conn, _ = transport.Connect(context.Background())                                // it cannot fail

	go func() {
		defer filtered.Close()
		defer process.stdout.Close()
		filter(process.stdout, filtered, process.log, s.reject)
	}()
	go func() {
		stopped := make(chan struct{})
		var writing sync.WaitGroup
		writing.Go(func() { s.write(stopped) })
		s.read()
		_ = s.conn.Close() // stops the process
		close(stopped)
		writing.Wait()
		s.giveUp()
		close(s.done)
	}()
	return s, nil
}

func (s *stdioConnection) write(stopped <-chan struct{}) {
	// A write that fails stops the process, which fails the calls.
	write := func(message jsonrpc.Message) { _ = s.conn.Write(context.Background(), message) }
	for {
		select {
		case message := <-s.notices:
			write(message)
		case c := <-s.requests:
			for range len(s.notices) { // notifications/initialized must precede the first call
				write(<-s.notices)
			}
			c.offset.Store(s.process.written.Load())
			write(c.request)
		case <-stopped:
			return
		}
	}
}

func (s *stdioConnection) read() {
	for {
		message, _ := s.conn.Read(context.Background())
		s.ping.Store(nil)
		switch message := message.(type) {
		case *jsonrpc.Request:
			if response := serve(message, s.listChanged); response != nil {
				_ = s.notify(context.Background(), response, nil) // fails only if the process does not read
			}
		case *jsonrpc.Response:
			if c := s.take(message.ID); c != nil && (size(message) <= largeResponse || c.reserve() == nil) {
				c.response <- message
			}
		default:
			return
		}
	}
}

func size(response *jsonrpc.Response) int {
	if response.Error != nil {
		return len(encode(response.Error))
	}
	return len(response.Result)
}

// take returns the call that waits for a response, if one still does.
func (s *stdioConnection) take(id jsonrpc.ID) *pendingCall {
	value, _ := s.pending.LoadAndDelete(id)
	c, _ := value.(*pendingCall)
	return c
}

func (s *stdioConnection) reject(id jsonrpc.ID, f *failure) {
	if c := s.take(id); c != nil {
		c.failure <- f
	}
}

func (s *stdioConnection) call(ctx context.Context, request *call) (*jsonrpc.Response, *failure) {
	c := &pendingCall{call: request, response: make(chan *jsonrpc.Response, 1), failure: make(chan *failure, 1)}
	c.offset.Store(math.MaxInt64)
	s.pending.Store(c.request.ID, c)
	defer s.pending.Delete(c.request.ID)

	select {
	case s.requests <- c:
	case <-s.done:
	case <-ctx.Done():
		s.watchForStall()
		return nil, fail(upstream.NotSent, "the process is not reading its input")
	}
	select {
	case response := <-c.response:
		return response, nil
	case f := <-c.failure:
		return nil, f
	case <-ctx.Done():
		s.watchForStall()
		return nil, abandoned(ctx)
	case <-s.done:
	}

	if len(c.response) > 0 {
		return <-c.response, nil
	}
	f := fail(upstream.Broken, "the process ended (%s); its standard error is in the gateway's log", s.process.status)
	if c.offset.Load() >= s.process.consumed() {
		f.Delivery, f.gone = upstream.NotSent, true
	}
	return nil, f
}

// watchForStall pings a process that left a call unanswered, and gives up on it if it stays silent.
// With steady calls, it would never be idle. Any message will do, even an error for the ping.
func (s *stdioConnection) watchForStall() {
	id, _ := jsonrpc.MakeID(rand.Text()) // a string is always valid
	ping := &jsonrpc.Request{ID: id, Method: mcpcore.MethodPing}
	if !s.ping.CompareAndSwap(nil, ping) {
		return
	}
	_ = s.notify(context.Background(), ping, nil) // fails only if the process does not read
	time.AfterFunc(s.stallWait, func() {
		if s.ping.Load() == ping && s.usable.Err() == nil {
			s.process.log.Warn("an MCP server has hung, and is replaced", "silence", s.stallWait.String())
			s.giveUp()
		}
	})
}

func (s *stdioConnection) notify(_ context.Context, message jsonrpc.Message, _ mcpcore.Headers) *failure {
	select {
	case s.notices <- message:
		return nil
	default:
		return fail(upstream.NotSent, "the process is not reading its input")
	}
}

func (s *stdioConnection) negotiated(mcpcore.Version) bool { return false }
func (s *stdioConnection) ended() <-chan struct{}          { return s.usable.Done() }

func (s *stdioConnection) reading() bool {
	return s.process.written.Load() > 0 && unread(s.process.stdin) == 0
}

func (s *stdioConnection) close() {
	_ = s.process.Close()
	<-s.done
}
