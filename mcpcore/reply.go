package mcpcore

import (
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Reply is a complete HTTP response.
type Reply struct {
	Status  int
	Headers Headers
	Body    []byte
}

// JSON returns a reply with a JSON body.
func JSON(status int, body []byte) Reply {
	return Reply{status, append(make(Headers, 0, 4), Header{"content-type", "application/json"}), body}
}

// A Form is the shape in which a caller expects results and errors.
type Form int

const (
	// StandardClient is for the official SDKs and what is built on them. They die on,
	// or lose the message of, most HTTP errors, so a failed tool call is an
	// HTTP 200 result with isError.
	StandardClient Form = iota
	// KenweaClient is for Kenwea's clients, which see a failure only in a JSON-RPC
	// error with an HTTP status to match.
	KenweaClient
	// KenweaDirect is Kenwea's form for a call whose method is the tool's name. Its
	// result is the tool's value, bare.
	KenweaDirect
)

// A Server says what is answering.
type Server struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// A Replier renders the reply to one request. Its fields are filled in as
// they become known, and it can render an error at any point.
type Replier struct {
	Server    Server
	RequestID string
	Form      Form
	Version   Version
	ID        jsontext.Value
	// ToolCall is set once the request is known to call a tool.
	ToolCall bool
}

type capabilities struct {
	Tools struct{} `json:"tools"`
}

// Initialized answers initialize.
func (r *Replier) Initialized(instructions string) Reply {
	return r.succeed(struct {
		ProtocolVersion Version      `json:"protocolVersion"`
		Capabilities    capabilities `json:"capabilities"`
		ServerInfo      Server       `json:"serverInfo"`
		Instructions    string       `json:"instructions,omitzero"`
	}{r.Version, capabilities{}, r.Server, instructions})
}

// Discovered answers server/discover.
func (r *Replier) Discovered(instructions string) Reply {
	members := marshal(struct {
		TTLMs             int          `json:"ttlMs"`
		CacheScope        string       `json:"cacheScope"`
		SupportedVersions []Version    `json:"supportedVersions"`
		Capabilities      capabilities `json:"capabilities"`
		Instructions      string       `json:"instructions,omitzero"`
	}{300_000, "public", Versions, capabilities{}, instructions})[1:]
	return JSON(http.StatusOK, append(append(r.openResult(len(members), false), members...), '}'))
}

// Pong answers ping.
func (r *Replier) Pong() Reply { return r.succeed(struct{}{}) }

func (r *Replier) succeed(result any) Reply {
	return JSON(http.StatusOK, marshal(struct {
		JSONRPC string         `json:"jsonrpc"`
		ID      jsontext.Value `json:"id"`
		Result  any            `json:"result"`
	}{"2.0", r.ID, result}))
}

// marshal forgives what an upstream's JSON may hold: it keeps repeated keys
// and replaces bad UTF-8. So it fails only on a raw value that nobody checked.
func marshal(v any) []byte {
	out, err := json.Marshal(v, Lenient...)
	if err != nil {
		panic(err)
	}
	return out
}
