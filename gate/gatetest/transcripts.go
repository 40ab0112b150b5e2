package gatetest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcpgate/gate"
	"mcpgate/gate/relay"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

// An Adapter takes one request through a gate, as a proxy would. If the request is
// forwarded, the upstream gives the scripted response. The adapter returns what the
// upstream saw (nil if nothing) and what the client saw, with every header that the
// gate did not have removed.
type Adapter func(t *testing.T, g *gate.Gate, s Script) (*upstream.Request, *mcpcore.Reply)

// EndToEnd drops the headers that Envoy consumes, or that only frame the message.
func EndToEnd(headers mcpcore.Headers) mcpcore.Headers {
	return slices.DeleteFunc(slices.Clone(headers), func(h mcpcore.Header) bool {
		return h.Name[0] == ':' || slices.Contains([]string{"content-length", "x-envoy-upstream-rq-timeout-ms", "x-forwarded-proto", relay.ClusterHeader}, h.Name)
	})
}

// A Script is what the client and the upstream send in one exchange.
type Script struct {
	Request      gate.Request
	RequestBody  []byte
	Response     gate.Response
	ResponseBody []byte
}

// Transcripts replays testdata/*.txt through an adapter. If rewriteIn names this
// package's folder, it rewrites what the files expect instead of comparing.
//
// Blank lines separate the exchanges, and those of one file share a gate. The first
// character of a line says what it is:
//
//	#  a comment
//	>  the client's request: a method and target, a header, or the body
//	=  the upstream's response, likewise; "lost", "timeout" and "unsent" are the proxy's own
//	^  expected: the request that goes upstream
//	<  expected: the reply
func Transcripts(t *testing.T, adapter Adapter, rewriteIn string) {
	files, _ := fs.Glob(testdata, "testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no transcripts")
	}
	for _, file := range files {
		t.Run(path.Base(file), func(t *testing.T) {
			want, _ := testdata.ReadFile(file)
			p := &player{t: t, adapter: adapter, gate: gate.New(gate.Options{Version: "test", Log: slog.New(slog.DiscardHandler)})}
			shop, open := Endpoints(t, redistest.Start(t), HighLimits())
			shop.Sources[0].Relay, open.Sources[0].Relay = p, p
			p.gate.Serve(shop, open)
			var exchanges []string
			for exchange := range strings.SplitSeq(strings.TrimSpace(string(want)), "\n\n") {
				exchanges = append(exchanges, p.play(exchange))
			}
			got := strings.Join(exchanges, "\n")
			if rewriteIn != "" {
				if err := os.WriteFile(filepath.Join(rewriteIn, file), []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

// A player plays the exchanges of one file.
type player struct {
	t       *testing.T
	adapter Adapter
	gate    *gate.Gate
	session string // the last that was offered, which a request names as SESSION

	script  Script
	relayed *upstream.Request
}

// Send makes the player the gate's relay.
func (p *player) Send(_ context.Context, r *upstream.Request) relay.Response {
	p.relayed = r
	head := p.script.Response
	return relay.Response{
		Delivery: upstream.DeliveryOf(head.Details), Status: head.Status, Headers: head.Headers,
		Body: io.NopCloser(bytes.NewReader(p.script.ResponseBody)),
	}
}

// play returns the exchange as it went.
func (p *player) play(exchange string) string {
	var out strings.Builder
	var request, response message
	for line := range strings.SplitSeq(exchange, "\n") {
		switch line[0] {
		case '>':
			request.read(strings.ReplaceAll(line[2:], "SESSION", p.session))
		case '=':
			response.read(line[2:])
		case '^', '<':
			continue
		}
		out.WriteString(line + "\n")
	}

	method, target, _ := strings.Cut(request.start, " ")
	p.relayed, p.script = nil, Script{
		Request: NewRequest(method, target, request.headers...), RequestBody: []byte(request.body),
		Response: response.asResponse(), ResponseBody: []byte(response.body),
	}
	forwarded, reply := p.adapter(p.t, p.gate, p.script)
	if p.relayed != nil {
		forwarded = p.relayed
	}
	id := reply.Headers.Get("x-request-id")
	if forwarded != nil {
		message{forwarded.Method + " " + forwarded.Target, forwarded.Headers, string(forwarded.Body)}.write(&out, "^", id)
	}
	for i, h := range reply.Headers {
		if h.Name == mcpcore.HeaderSession {
			reply.Headers[i].Value = "(new)"
			if h.Value == p.session {
				reply.Headers[i].Value = "(the same)"
			}
			p.session = h.Value
		}
	}
	message{strconv.Itoa(reply.Status), reply.Headers, string(reply.Body)}.write(&out, "<", id)
	return out.String()
}

type message struct {
	start   string
	headers mcpcore.Headers
	body    string
}

func (m *message) read(line string) {
	name, value, isHeader := strings.Cut(line, ": ")
	switch {
	case isHeader && !strings.ContainsAny(name, "{[ "):
		m.headers = append(m.headers, mcpcore.Header{Name: name, Value: value})
	case m.start == "":
		m.start = line
	default:
		m.body = line
	}
}

func (m *message) asResponse() gate.Response {
	r := gate.Response{Status: 503, Headers: m.headers, NoBody: m.body == ""}
	switch m.start {
	case "lost":
		r.Details = "upstream_reset_before_response_started{connection_termination}"
	case "timeout":
		r.Status, r.Details = 504, "response_timeout"
	case "unsent":
		r.Details = "no_healthy_upstream"
	default:
		r.Status, _ = strconv.Atoi(m.start)
		r.Details = "via_upstream"
	}
	return r
}

// write leaves out the headers that every message has. The end-to-end tests pin those.
func (m message) write(out *strings.Builder, mark, requestID string) {
	fmt.Fprintln(out, mark, m.start)
	for _, h := range m.headers {
		switch line := h.Name + ": " + h.Value; line {
		case "content-type: application/json", "accept: application/json", "accept-encoding: identity", "user-agent: mcpgate/test",
			"x-request-id: " + requestID, "x-correlation-id: " + requestID:
		default:
			fmt.Fprintln(out, mark, line)
		}
	}
	if m.body != "" {
		fmt.Fprintln(out, mark, strings.ReplaceAll(m.body, requestID, "ID"))
	}
}
