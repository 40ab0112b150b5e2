package runner

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/fault"
	"mcpgate/host/runner/wire"
)

const (
	maxIdleConnections = 32
	// patience is how long a runner may take beyond a call's own time, to install wheels or to start a worker.
	patience = 3 * time.Minute
	// cancelTime is how long a cancelled request waits to hear what it cost.
	cancelTime = time.Second
	// moduleGrace lets a call's time limit stop the code before an operation that it waits for fails.
	moduleGrace = 100 * time.Millisecond
)

// A Client is a [Service] that a runner serves on a Unix socket. It is safe for concurrent use.
type Client struct {
	socket string
	idle   chan *connection
}

type connection struct {
	*wire.Conn
	socket *net.UnixConn
}

// NewClient returns a client. The runner need not be up yet.
func NewClient(socket string) *Client {
	return &Client{socket: socket, idle: make(chan *connection, maxIdleConnections)}
}

// Check implements [Service].
func (c *Client) Check(ctx context.Context, runtime Runtime) error {
	_, err := c.exchange(ctx, request{Method: methodCheck, Program: &Program{Runtime: runtime}}, nil)
	return err
}

// Inspect implements [Service].
func (c *Client) Inspect(ctx context.Context, program *Program) (Findings, error) {
	return ask[Findings](ctx, c, request{Method: methodInspect, Program: program})
}

// Lock implements [Service].
func (c *Client) Lock(ctx context.Context, tenant string, requirements []string) ([]Wheel, error) {
	return ask[[]Wheel](ctx, c, request{Method: methodLock, Program: &Program{Tenant: tenant, Runtime: Python}, Requirements: requirements})
}

// Call implements [Service].
func (c *Client) Call(ctx context.Context, call Call) (Outcome, error) {
	req := request{Method: methodCall, Program: call.Program, Value: call.Arguments, Timeout: int64(call.Timeout), Forbidden: call.Forbidden}
	r, err := c.exchange(ctx, req, call.Module)
	return Outcome{Value: r.Value, Output: r.Output, CPU: time.Duration(r.CPU)}, err
}

// Tenants implements [Service].
func (c *Client) Tenants(ctx context.Context) ([]string, error) {
	return ask[[]string](ctx, c, request{Method: methodTenants})
}

// Evict implements [Service].
func (c *Client) Evict(ctx context.Context, tenant string) error {
	_, err := c.exchange(ctx, request{Method: methodEvict, Program: &Program{Tenant: tenant}}, nil)
	return err
}

// Close closes the connections that are not in use.
func (c *Client) Close() {
	for conn := c.takeIdle(); conn != nil; conn = c.takeIdle() {
		conn.socket.Close()
	}
}

func ask[T any](ctx context.Context, c *Client, req request) (result T, err error) {
	r, err := c.exchange(ctx, req, nil)
	if err == nil {
		err = json.Unmarshal(r.Value, &result)
	}
	return result, err
}

type module = func(ctx context.Context, operation string, arguments jsontext.Value) (jsontext.Value, error)

func (c *Client) exchange(ctx context.Context, req request, serve module) (reply, error) {
	if ctx.Err() != nil {
		return reply{}, cancelled(ctx)
	}
	conn, err := c.send(ctx, req)
	if err != nil {
		return reply{}, unavailable(err)
	}
	keep := context.AfterFunc(ctx, func() {
		_ = conn.socket.CloseWrite()
		_ = conn.socket.SetDeadline(time.Now().Add(cancelTime))
	})
	r, started, err := conn.await(ctx, time.Duration(req.Timeout), serve)
	if keep() && err == nil {
		c.putIdle(conn)
	} else {
		conn.socket.Close()
	}

	// A runner that has died says nothing more, but one that is only slow may yet start the code.
	slow, isNetwork := errors.AsType[net.Error](err)
	ran := started || req.Method == methodCall && isNetwork && slow.Timeout()

	var failure *fault.Error
	switch {
	case err == nil && r.Error == nil:
		return r, nil
	case ctx.Err() != nil:
		failure = cancelled(ctx)
	case err != nil && ran:
		failure = fault.ExecUnavailable.Errorf("the host lost its runner during the call").CausedBy(err)
	case err != nil:
		failure = unavailable(err)
	default:
		failure = r.Error
	}
	failure.Ran = ran
	return r, failure
}

// send passes over idle connections to a runner that has gone. A write to one fails at once.
func (c *Client) send(ctx context.Context, req request) (*connection, error) {
	for {
		conn := c.takeIdle()
		fresh := conn == nil
		if fresh {
			socket, err := new(net.Dialer).DialContext(ctx, "unix", c.socket)
			if err != nil {
				return nil, err
			}
			conn = &connection{wire.NewConn(socket, maxLine), socket.(*net.UnixConn)}
		}
		_ = conn.socket.SetDeadline(time.Now().Add(time.Duration(req.Timeout) + patience))
		err := conn.Send(req)
		if err == nil {
			return conn, nil
		}
		conn.socket.Close()
		if fresh {
			return nil, err
		}
	}
}

// await serves operations until the request is done.
func (conn *connection) await(ctx context.Context, timeout time.Duration, serve module) (_ reply, started bool, _ error) {
	var deadline time.Time
	for {
		var r reply
		switch err := conn.Receive(&r); {
		case err != nil:
			return reply{}, started, err
		case r.Done:
			return r, started, nil
		case r.Operation == "":
			started, deadline = true, time.Now().Add(timeout+moduleGrace)
		default:
			_ = conn.Send(operate(ctx, deadline, serve, r)) // if this fails, so does the next read, or it brings the end
		}
	}
}

func operate(ctx context.Context, deadline time.Time, serve module, r reply) request {
	if serve == nil {
		return request{Method: methodAnswer, Error: fault.PermissionDenied.Errorf("the mcphost module cannot be used in this call")}
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	value, err := serve(ctx, r.Operation, r.Value)
	if err != nil {
		return request{Method: methodAnswer, Error: fault.From(err)}
	}
	return request{Method: methodAnswer, Value: value}
}

func (c *Client) takeIdle() *connection {
	select {
	case conn := <-c.idle:
		return conn
	default:
		return nil
	}
}

func (c *Client) putIdle(conn *connection) {
	select {
	case c.idle <- conn:
	default:
		conn.socket.Close()
	}
}

func cancelled(ctx context.Context) *fault.Error {
	if errors.Is(context.Cause(ctx), errEvicted) {
		return fault.TenantDisabled.Errorf("the call was stopped, because the tool's tenant has been disabled")
	}
	return fault.CallTimeout.Errorf("the call was stopped, because its caller's time ran out or it left; make the tool quicker, or wait longer").CausedBy(ctx.Err())
}

func unavailable(cause error) *fault.Error {
	return fault.ExecUnavailable.Errorf("the host's runner is down or restarting; try again in a few seconds").CausedBy(cause)
}
