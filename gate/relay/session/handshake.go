package session

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/gate/upstream"
	"mcpgate/internal/panics"
	"mcpgate/internal/printable"
	"mcpgate/internal/wait"
	"mcpgate/mcpcore"
)

const (
	// handshakeTimeout leaves time for npx or uvx to download a server.
	handshakeTimeout = 2 * time.Minute
	// probeWait is how long a server may leave server/discover unanswered after reading it.
	probeWait = 3 * time.Second
	// legacyMemory is how long a server is taken to be legacy. It may be upgraded, or have been slow.
	legacyMemory = time.Hour

	v20241105 mcpcore.Version = "2024-11-05"
)

var errSilent = errors.New("the server did not answer server/discover")

// A handshake opens one session. It may use up several connections, because some
// legacy servers crash or hang on server/discover.
type handshake struct {
	pool    *Pool
	owner   string
	headers mcpcore.Headers
	delay   time.Duration
	legacy  bool // start with initialize, whatever the pool remembers

	conn connection
}

func (h *handshake) run() (connection, Server, error) {
	ctx, cancel := context.WithTimeout(h.pool.ctx, handshakeTimeout)
	defer cancel()
	if wait.Sleep(ctx, h.delay) != nil {
		return nil, Server{}, errClosed
	}
	server, err := h.negotiate(ctx)
	if err != nil {
		h.hangUp()
	}
	return h.conn, server, err
}

func (h *handshake) negotiate(ctx context.Context) (_ Server, err error) {
	defer panics.Catch(&err)
	p := h.pool
	probed := !h.legacy && time.Now().Unix() >= p.legacyUntil.Load()
	refusedDiscover := false
	if probed {
		server, err := h.probe(ctx)
		if err == nil || ctx.Err() != nil || !p.stdio && isUnreachable(err) {
			return server, err
		}
		refusedDiscover = !errors.Is(err, errSilent)
	}

	reused := h.conn != nil
	server, err := h.initialize(ctx)
	if p.stdio && reused && h.conn == nil && ctx.Err() == nil {
		server, err = h.initialize(ctx) // the process refused server/discover, and then exited
	}
	if err == nil && probed {
		p.legacyUntil.Store(time.Now().Add(legacyMemory).Unix())
	}

	if isRefusal(err) && !refusedDiscover {
		// The server may be modern after all: it was slow, or has been upgraded.
		h.hangUp()
		if server, err := h.discover(ctx); err == nil {
			p.legacyUntil.Store(0)
			return server, nil
		}
	}
	return server, err
}

func isUnreachable(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.Delivery == upstream.NotSent
}

// isRefusal reports whether the server objects to the request itself.
func isRefusal(err error) bool {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Status == http.StatusBadRequest || e.Status == http.StatusNotFound
	}
	_, refused := errors.AsType[*jsonrpc.Error](err)
	return refused
}

// probe is discover, but gives up on a server that has read the request and stays
// silent. A process that is still starting has not read it.
func (h *handshake) probe(ctx context.Context) (Server, error) {
	if err := h.connect(); err != nil {
		return Server{}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func(conn connection) {
		for wait.Sleep(ctx, 100*time.Millisecond) == nil {
			if conn.reading() {
				_ = wait.Sleep(ctx, h.pool.probeWait)
				cancel(errSilent)
			}
		}
	}(h.conn)
	server, err := h.discover(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		err = errSilent
	}
	return server, err
}

// A greeting is the result of server/discover or of initialize.
type greeting struct {
	SupportedVersions []mcpcore.Version `json:"supportedVersions"`
	ProtocolVersion   mcpcore.Version   `json:"protocolVersion"`
	Instructions      string            `json:"instructions"`
	Capabilities      struct {
		Tools       capability `json:"tools"`
		Prompts     capability `json:"prompts"`
		Resources   capability `json:"resources"`
		Completions capability `json:"completions"`
	} `json:"capabilities"`
}

// A capability is an object in the specification, and true on some servers.
type capability struct{ offered, listChanged bool }

func (c *capability) UnmarshalJSON(value []byte) error {
	c.offered = string(value) != "null" && string(value) != "false"
	c.listChanged = string(mcpcore.Select(value, []string{"listChanged"})) == "true"
	return nil
}

func (h *handshake) server(g greeting, version mcpcore.Version) Server {
	c := g.Capabilities
	return Server{
		Version: version, Stateless: h.conn.negotiated(version), Instructions: g.Instructions,
		Tools: c.Tools.offered, Prompts: c.Prompts.offered, Resources: c.Resources.offered, Completions: c.Completions.offered,
	}
}

func (h *handshake) client() mcpcore.Server {
	return mcpcore.Server{Name: "mcpgate", Version: h.pool.options.Version}
}

func (h *handshake) discover(ctx context.Context) (Server, error) {
	meta := mcp.Meta{
		mcp.MetaKeyProtocolVersion:    mcpcore.V20260728,
		mcp.MetaKeyClientInfo:         h.client(),
		mcp.MetaKeyClientCapabilities: struct{}{},
	}
	g, err := h.call(ctx, mcpcore.MethodDiscover, mcp.DiscoverParams{Meta: meta})
	if err != nil {
		return Server{}, err
	}
	if !slices.Contains(g.SupportedVersions, mcpcore.V20260728) {
		return Server{}, fmt.Errorf("the server does not speak %s", mcpcore.V20260728)
	}

	// A modern server reports changes only on request. Over HTTP, that would hold a stream open.
	changes := mcp.NotificationSubscriptions{
		ToolsListChanged:     g.Capabilities.Tools.listChanged,
		PromptsListChanged:   g.Capabilities.Prompts.listChanged,
		ResourcesListChanged: g.Capabilities.Resources.listChanged,
	}
	if h.pool.stdio && (changes.ToolsListChanged || changes.PromptsListChanged || changes.ResourcesListChanged) {
		params := encode(mcp.SubscriptionsListenParams{Meta: meta, Notifications: &changes})
		_ = h.conn.notify(ctx, h.pool.newRequest("subscriptions/listen", params), nil) // lists also expire
	}
	return h.server(g, mcpcore.V20260728), nil
}

func (h *handshake) initialize(ctx context.Context) (Server, error) {
	g, err := h.call(ctx, mcpcore.MethodInitialize, struct {
		ProtocolVersion mcpcore.Version `json:"protocolVersion"`
		Capabilities    struct{}        `json:"capabilities"`
		ClientInfo      mcpcore.Server  `json:"clientInfo"`
	}{ProtocolVersion: mcpcore.V20251125, ClientInfo: h.client()})
	if err != nil {
		return Server{}, err
	}
	if g.ProtocolVersion != v20241105 && !slices.Contains(mcpcore.Versions, g.ProtocolVersion) {
		return Server{}, fmt.Errorf("the server speaks MCP version %s, which mcpgate does not", mcpcore.Quote(string(g.ProtocolVersion)))
	}
	server := h.server(g, g.ProtocolVersion)
	// Some servers answer a notification with an error, and work all the same.
	f := h.conn.notify(ctx, &jsonrpc.Request{Method: "notifications/initialized"}, h.headers)
	if f != nil && f.Delivery != upstream.Answered {
		return Server{}, fmt.Errorf("notifications/initialized failed: %w", f)
	}
	return server, nil
}

// call hangs up on a server that does not answer, so that the next call starts afresh.
func (h *handshake) call(ctx context.Context, method string, params any) (g greeting, _ error) {
	if err := h.connect(); err != nil {
		return g, err
	}
	reserve, free := h.pool.reservation(ctx)
	defer free()
	response, f := h.conn.call(ctx, &call{request: h.pool.newRequest(method, encode(params)), headers: h.headers, reserve: reserve})
	switch {
	case f != nil:
		if f.Delivery != upstream.Answered {
			h.hangUp()
		}
		return g, fmt.Errorf("%s failed: %w", method, f)
	case response.Error != nil:
		return g, fmt.Errorf("the server refused %s: %w", method, &jsonrpc.Error{Message: mcpcore.Quote(printable.Line(response.Error.Error()))})
	case json.Unmarshal(response.Result, &g, mcpcore.Lenient...) != nil:
		return g, fmt.Errorf("the server's result of %s is malformed", method)
	}
	return g, nil
}

func (h *handshake) connect() (err error) {
	if h.conn == nil {
		h.conn, err = h.pool.dial(h.owner)
	}
	return err
}

func (h *handshake) hangUp() {
	if h.conn != nil {
		h.conn.close()
		h.conn = nil
	}
}
