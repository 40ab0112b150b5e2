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
	// Stock is for the official SDKs and what is built on them. They die on,
	// or lose the message of, most HTTP errors, so a failed tool call is an
	// HTTP 200 result with isError.
	Stock Form = iota
	// Kenwea is for Kenwea's clients, which see a failure only in a JSON-RPC
	// error with an HTTP status to match.
	Kenwea
	// Direct is Kenwea's form for a call whose method is the tool's name. Its
	// result is the tool's value, bare.
	Direct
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

// result has the members of every result. Only the modern era defines
// resultType, and some clients of the older one refuse it.
type result struct {
	ResultType string     `json:"resultType,omitzero"`
	Meta       resultMeta `json:"_meta,omitzero"`
}

type resultMeta struct {
	Server   Server `json:"io.modelcontextprotocol/serverInfo,omitzero"`
	Replayed bool   `json:"mcpgate/replayed,omitzero"`
}

type freshness struct {
	TTLMs      int    `json:"ttlMs"`
	CacheScope string `json:"cacheScope"`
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
	return r.succeed(struct {
		result
		freshness
		SupportedVersions []Version    `json:"supportedVersions"`
		Capabilities      capabilities `json:"capabilities"`
		Instructions      string       `json:"instructions,omitzero"`
	}{result{"complete", resultMeta{Server: r.Server}}, freshness{300_000, "public"}, Versions, capabilities{}, instructions})
}

// Pong answers ping.
func (r *Replier) Pong() Reply { return r.succeed(struct{}{}) }

// Tools answers tools/list with one page of definitions.
func (r *Replier) Tools(definitions []jsontext.Value, nextCursor string) Reply {
	page := struct {
		result
		*freshness
		Tools      []jsontext.Value `json:"tools"`
		NextCursor string           `json:"nextCursor,omitzero"`
	}{result: r.result(), Tools: definitions, NextCursor: nextCursor}
	if r.Version.Modern() {
		page.freshness = &freshness{60_000, "private"} // the list depends on the caller
	}
	return r.succeed(page)
}

type toolResult struct {
	result
	Content    [1]textContent `json:"content"`
	Structured jsontext.Value `json:"structuredContent,omitzero"`
	IsError    bool           `json:"isError,omitzero"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// Result answers a tool call with the tool's value, which is any JSON.
func (r *Replier) Result(value jsontext.Value) Reply { return r.toolResult(value, false) }

// Replay is [Replier.Result] for a value that an earlier call produced.
func (r *Replier) Replay(value jsontext.Value) Reply {
	reply := r.toolResult(value, true)
	reply.Headers.Add("idempotent-replayed", "true")
	return reply
}

func (r *Replier) toolResult(value jsontext.Value, replayed bool) Reply {
	if r.Form == Direct {
		return r.succeed(value)
	}
	out := toolResult{result: r.result()}
	out.Meta.Replayed = replayed
	content, isText := text(value)
	if !isText {
		content = string(value)
		// Before the modern era anything but an object makes clients throw.
		if r.Version.Modern() || r.Version >= V20250618 && value.Kind() == '{' {
			out.Structured = value
		}
	}
	out.Content[0] = textContent{"text", content}
	return r.succeed(out)
}

func (r *Replier) result() result {
	if r.Version.Modern() {
		return result{"complete", resultMeta{Server: r.Server}}
	}
	return result{}
}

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
