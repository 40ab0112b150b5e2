package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// Initialized is the notification that ends a handshake.
const Initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`

// patience bounds a request that does no work, such as a handshake or a list.
const patience = 30 * time.Second

var self = mcpcore.Server{Name: "mcpgate", Version: "1"}

// A Conn is a conversation in one version. A request that fails gives a [*Fault] or a [*Refusal].
type Conn struct {
	Client *Client
	Session
	// Server and Instructions are what the server says of itself.
	Server       mcpcore.Server
	Instructions string
}

// A Refusal is a response that is not a result.
type Refusal struct{ Failure *mcpcore.Error }

func (r *Refusal) Error() string {
	if r.Failure.Name == "" {
		return r.Failure.Detail
	}
	return r.Failure.Error()
}

type params struct {
	Cursor          *string         `json:"cursor,omitzero"`
	Name            string          `json:"name,omitzero"`
	ProtocolVersion mcpcore.Version `json:"protocolVersion,omitzero"`
	Capabilities    *struct{}       `json:"capabilities,omitzero"`
	ClientInfo      mcpcore.Server  `json:"clientInfo,omitzero"`
	Meta            meta            `json:"_meta,omitzero"`
}

type meta struct {
	Version      mcpcore.Version `json:"io.modelcontextprotocol/protocolVersion"`
	Capabilities struct{}        `json:"io.modelcontextprotocol/clientCapabilities"`
	ClientInfo   mcpcore.Server  `json:"io.modelcontextprotocol/clientInfo"`
}

// Open connects in the modern era or, failing that, in the older one.
func (c *Client) Open(ctx context.Context) (*Conn, error) {
	conn, err := c.Connect(ctx, mcpcore.V20260728)
	if is[*Refusal](err) {
		return c.Connect(ctx, mcpcore.V20251125)
	}
	return conn, err
}

// Connect opens a conversation. In the older era the server may choose another version.
func (c *Client) Connect(ctx context.Context, version mcpcore.Version) (*Conn, error) {
	conn := &Conn{Client: c}
	method, p, info := mcpcore.MethodInitialize, params{ProtocolVersion: version, Capabilities: &struct{}{}, ClientInfo: self}, []string{"result", "serverInfo"}
	if version.Modern() {
		conn.Version, method, p, info = version, mcpcore.MethodDiscover, params{}, []string{"result", "_meta", "io.modelcontextprotocol/serverInfo"}
	}
	r, err := conn.request(ctx, method, p)
	if err != nil {
		return nil, err
	}
	server := Member(r.Body, info...)
	conn.Server = mcpcore.Server{Name: Text(server, "name"), Version: Text(server, "version")}
	conn.Instructions = Text(r.Body, "result", "instructions")
	if version.Modern() {
		// A server may answer server/discover only to say that it is of the older era.
		var supported []mcpcore.Version
		if json.Unmarshal(Member(r.Body, "result", "supportedVersions"), &supported) != nil || !slices.Contains(supported, version) {
			return nil, &Refusal{mcpcore.UnsupportedVersion.Errorf("the server does not speak %s", version)}
		}
		return conn, nil
	}
	conn.Session = SessionOf(r)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := c.Post(ctx, []byte(Initialized), conn.Headers(nil, nil), nil); err != nil {
		return nil, err
	}
	return conn, nil
}

// ListTools returns the definitions of all the tools that this caller is shown.
func (c *Client) ListTools(ctx context.Context) ([]jsontext.Value, error) {
	conn, err := c.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ListTools(ctx)
}

// ListTools reads every page of the list.
func (c *Conn) ListTools(ctx context.Context) (tools []jsontext.Value, _ error) {
	const maxPages = 1000
	var cursor *string
	for range maxPages {
		r, err := c.request(ctx, mcpcore.MethodListTools, params{Cursor: cursor})
		if err != nil {
			return nil, err
		}
		var page struct {
			Tools      []jsontext.Value `json:"tools"`
			NextCursor *string          `json:"nextCursor"`
		}
		if json.Unmarshal(Member(r.Body, "result"), &page, mcpcore.Lenient...) != nil || page.Tools == nil {
			return nil, errors.New("the answer to tools/list is not a list of tools; check that the URL is an MCP endpoint's")
		}
		tools, cursor = append(tools, page.Tools...), page.NextCursor
		if cursor == nil || *cursor == "" && c.Version < mcpcore.V20260728 { // only the modern era counts "" as a cursor
			return tools, nil
		}
	}
	return nil, fmt.Errorf("tools/list has not ended after %d pages; tell the server's operator", maxPages)
}

// Call calls a tool without arguments, and reports whether it succeeded.
func (c *Conn) Call(ctx context.Context, tool string) error {
	_, err := c.request(ctx, mcpcore.MethodCallTool, params{Name: tool})
	return err
}

// Close ends the session, if there is one. Should that fail, it expires.
func (c *Conn) Close() {
	if c.ID != "" {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_, _ = c.Client.do(ctx, http.MethodDelete, c.Client.url, nil, c.Headers(nil, nil), nil)
	}
}

func (c *Conn) request(ctx context.Context, method string, p params) (*Response, error) {
	if c.Version >= mcpcore.V20260728 {
		p.Meta = meta{Version: c.Version, ClientInfo: self}
	}
	// The id is random because the bridge shares its session with a host.
	message, err := json.Marshal(struct {
		JSONRPC string `json:"jsonrpc"`
		ID      string `json:"id"`
		Method  string `json:"method"`
		Params  params `json:"params"`
	}{"2.0", rand.Text(), method, p}, mcpcore.Lenient...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r, err := c.Client.Post(ctx, message, c.Headers(message, nil), nil)
	if err != nil {
		return nil, err
	}
	if failure := c.Client.Failure(r); failure != nil {
		return nil, &Refusal{failure}
	}
	return r, nil
}
