package client

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// Initialized is the notification that ends a handshake.
const Initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`

// requestTimeout bounds a request that does no work, such as a handshake or a list.
const requestTimeout = 30 * time.Second

var clientInfo = mcpcore.Server{Name: "mcpgate", Version: "1"}

// A Conn is a client after its handshake. A request that fails returns a
// [*TransportError] or a [*Refusal].
type Conn struct {
	Client *Client
	Session
	// Server and Instructions come from the handshake.
	Server       mcpcore.Server
	Instructions string
}

// A Refusal is the error for a complete response that is not a successful result.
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
	Arguments       jsontext.Value  `json:"arguments,omitzero"`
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

// Open connects with the modern version or, if the server refuses that, with a legacy one.
func (c *Client) Open(ctx context.Context) (*Conn, error) {
	conn, err := c.Connect(ctx, mcpcore.V20260728)
	if _, refused := errors.AsType[*Refusal](err); refused {
		return c.Connect(ctx, mcpcore.V20251125)
	}
	return conn, err
}

// Connect performs the handshake of a version. A legacy server may choose another version.
func (c *Client) Connect(ctx context.Context, version mcpcore.Version) (*Conn, error) {
	if version.Modern() {
		return c.discover(ctx, version)
	}
	return c.initialize(ctx, version)
}

func (c *Client) discover(ctx context.Context, version mcpcore.Version) (*Conn, error) {
	conn := &Conn{Client: c, Session: Session{Version: version}}
	r, err := conn.request(ctx, mcpcore.MethodDiscover, params{})
	if err != nil {
		return nil, err
	}
	// A legacy server may implement server/discover only to list its versions.
	if !Supports(Member(r.Body, "result"), version) {
		return nil, &Refusal{mcpcore.UnsupportedVersion.Errorf("the server does not speak %s", version)}
	}
	conn.Server = readServer(Member(r.Body, "result", "_meta", "io.modelcontextprotocol/serverInfo"))
	conn.Instructions = Text(r.Body, "result", "instructions")
	return conn, nil
}

// Supports reports whether the result of server/discover lists a version.
func Supports(result jsontext.Value, version mcpcore.Version) bool {
	var supported []mcpcore.Version
	return json.Unmarshal(Member(result, "supportedVersions"), &supported) == nil && slices.Contains(supported, version)
}

func (c *Client) initialize(ctx context.Context, version mcpcore.Version) (*Conn, error) {
	conn := &Conn{Client: c}
	r, err := conn.request(ctx, mcpcore.MethodInitialize, initializeParams(version))
	if err != nil {
		return nil, err
	}
	conn.Session = SessionOf(r)
	conn.Server = readServer(Member(r.Body, "result", "serverInfo"))
	conn.Instructions = Text(r.Body, "result", "instructions")

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := c.Post(ctx, []byte(Initialized), conn.Headers(nil, nil), nil); err != nil {
		return nil, err
	}
	return conn, nil
}

func initializeParams(version mcpcore.Version) params {
	return params{ProtocolVersion: version, Capabilities: &struct{}{}, ClientInfo: clientInfo}
}

func readServer(info jsontext.Value) mcpcore.Server {
	return mcpcore.Server{Name: Text(info, "name"), Version: Text(info, "version")}
}

// Close ends the session, if there is one, even if ctx is done. It ignores a
// failure, since the session expires in any case.
func (c *Conn) Close(ctx context.Context) {
	if c.ID != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = c.Client.do(ctx, http.MethodDelete, c.Client.url, nil, c.Headers(nil, nil), nil)
	}
}

// Request renders the request of a handshake, or for a page of a list, to be sent over another transport.
func Request(version mcpcore.Version, id int, method string, cursor *string) jsontext.Value {
	p := params{Cursor: cursor}
	if method == mcpcore.MethodInitialize {
		p = initializeParams(version)
	}
	message, _ := encodeRequest(version, id, method, p) // only arguments can fail
	return message
}

func encodeRequest[ID int | string](version mcpcore.Version, id ID, method string, p params) (jsontext.Value, error) {
	if version >= mcpcore.V20260728 {
		p.Meta = meta{Version: version, ClientInfo: clientInfo}
	}
	return json.Marshal(struct {
		JSONRPC string `json:"jsonrpc"`
		ID      ID     `json:"id"`
		Method  string `json:"method"`
		Params  params `json:"params"`
	}{"2.0", id, method, p}, mcpcore.Lenient...)
}

func (c *Conn) request(ctx context.Context, method string, p params) (*Response, error) {
	// The id is random so that it cannot collide with those of another user of the session.
	message, err := encodeRequest(c.Version, rand.Text(), method, p)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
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
