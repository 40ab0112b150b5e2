package bridge

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/text/encoding/unicode"

	"mcpgate/internal/connect"
	"mcpgate/mcpcore/client"
	"mcpgate/mcpcore/stdio"
)

// These tests cover servers that behave unlike mcpgate. e2e/connect tests the bridge against mcpgate.

const secret = "kw_agent_secret"

// bridgeTo runs a bridge that retries without waiting.
func bridgeTo(t *testing.T, url string, in io.Reader, out io.Writer) {
	c, err := connect.NewClient(url, connect.Options{Key: secret})
	if err != nil {
		t.Error(err)
		return
	}
	b := &bridge{client: c, out: stdio.NewWriter(out), log: log.New(t.Output(), "", 0), retryDelays: make([]time.Duration, 3)}
	if err := b.run(t.Context(), in); err != nil {
		t.Error(err)
	}
}

// The official server responds in event streams, sends requests of its own, and requires a session.
func TestOfficialServer(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "server", Version: "1"}, nil)
	var runs atomic.Int32
	server.AddTool(&mcp.Tool{Name: "work", InputSchema: map[string]string{"type": "object"}}, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		runs.Add(1)
		return &mcp.CallToolResult{}, r.Session.Ping(ctx, nil)
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer web.Close()

	stdin, toBridge, _ := os.Pipe()
	fromBridge, stdout, _ := os.Pipe()
	ended := make(chan struct{})
	go func() {
		bridgeTo(t, web.URL, stdin, stdout)
		stdin.Close()
		stdout.Close()
		close(ended)
	}()
	host, err := mcp.NewClient(&mcp.Implementation{Name: "host", Version: "1"}, nil).
		Connect(t.Context(), &mcp.IOTransport{Reader: fromBridge, Writer: toBridge}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	if err != nil {
		t.Fatal(err)
	}
	for range 3 {
		for session := range server.Sessions() {
			session.Close() // as if it had expired
		}
		if _, err := host.CallTool(t.Context(), &mcp.CallToolParams{Name: "work"}); err != nil {
			t.Error(err)
		}
	}
	host.Close()
	<-ended
	if left := slices.Collect(server.Sessions()); runs.Load() != 3 || len(left) != 0 {
		t.Errorf("the tool ran %d times, and %d sessions are left", runs.Load(), len(left))
	}
}

const (
	tools = `{"jsonrpc":"2.0","id":1,"result":{"tools":[
		{"name":"read","annotations":{"readOnlyHint":true}},
		{"name":"keyed","inputSchema":{"properties":{"idempotencyKey":{}}}},
		{"name":"write","annotations":{"idempotentHint":true}}]}}`
	id      = "12345678901234567890"
	success = `{"jsonrpc":"2.0","id":` + id + `,"result":{}}`
)

func request(tool string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"method":"tools/call","params":{"name":"` + tool + `"}}`
}

func reply(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func refusal(name string) http.HandlerFunc {
	return reply(200, `{"id":`+id+`,"result":{"isError":true,"content":[{"text":"{\"error\":\"`+name+`\",\"detail\":\"because\"}"}]}}`)
}

func TestRetries(t *testing.T) {
	type attempts = []http.HandlerFunc
	fine, down := reply(200, success), reply(502, "<h1>Bad Gateway</h1>")
	shed := reply(503, `{"error":{"code":-32000,"data":{"error":"backpressure_shed","detail":"not read"}}}`)
	stream := func(body string) http.HandlerFunc { return reply(200, body, "Content-Type", "text/event-stream") }
	for name, c := range map[string]struct {
		tool     string
		attempts attempts
		want     string
	}{
		"lines are joined":                  {"read", attempts{reply(200, "\ufeff{\r\n\"id\":"+id+",\n\"result\":{\"n\":1.0}}\n")}, `{"n":1.0}`},
		"a rounded id":                      {"read", attempts{reply(200, `{"id":12345678901234567000,"result":{}}`)}, success},
		"an error with a null id":           {"write", attempts{reply(400, `{"id":null,"error":{"code":-32022,"data":{"supported":[]}}}`)}, `"supported"`},
		"an event of several lines":         {"read", attempts{stream(": hi\r\nid: 1\r\ndata:\r\n\r\ndata: {\"id\":1,\r\ndata:\"result\":{}}\r\n\r\n")}, success},
		"a stream that ends early":          {"write", attempts{stream("data: {\n")}, "outcome_unknown"},
		"an empty response":                 {"write", attempts{reply(202, "")}, "outcome_unknown"},
		"a read is retried":                 {"read", attempts{down, down, fine}, success},
		"a read gives up":                   {"read", attempts{down, down, down, down}, "bad_response"},
		"a write is not repeated":           {"write", attempts{down}, "outcome_unknown"},
		"an unlisted tool is not repeated":  {"other", attempts{down}, "outcome_unknown"},
		"a write that was shed is retried":  {"write", attempts{shed, fine}, success},
		"a refusal goes to the agent":       {"keyed", attempts{refusal("rate_limited")}, "rate_limited"},
		"a refusal after a lost attempt":    {"keyed", attempts{down, refusal("rate_limited")}, "retry with the idempotencyKey"},
		"an attempt in progress is awaited": {"keyed", attempts{down, refusal("idempotency_in_progress"), fine}, success},
		"a lost attempt that succeeded":     {"keyed", attempts{down, refusal("already_done")}, "already_done"},
		"a redirect":                        {"read", attempts{reply(307, "", "Location", "/elsewhere")}, "redirects to /elsewhere"},
		"an echo of the key":                {"read", attempts{reply(403, "who is "+secret+"?")}, "who is [the key]?"},
	} {
		t.Run(name, func(t *testing.T) {
			var keys []string
			web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if client.Text(body, "method") == "tools/list" {
					fmt.Fprint(w, tools)
					return
				}
				keys = append(keys, client.Text(body, "params", "arguments", keyArgument))
				c.attempts[min(len(keys), len(c.attempts))-1](w, r)
			}))
			var out strings.Builder
			bridgeTo(t, web.URL, strings.NewReader(request(c.tool)), &out)
			web.Close()

			if got := out.String(); !strings.Contains(got, c.want) || strings.Count(got, "\n") != 1 || client.Text([]byte(got), "id") != id {
				t.Errorf("want one response with %s, got:\n%s", c.want, got)
			}
			if len(keys) != len(c.attempts) || len(slices.Compact(keys)) != 1 || (keys[0] != "") != (c.tool == "keyed") {
				t.Errorf("the attempts had the keys %q", keys)
			}
		})
	}
}

func TestServerDownAndInputInUTF16(t *testing.T) {
	web := httptest.NewServer(nil)
	web.Close()
	in, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(request("write") + "\r\n")
	var out strings.Builder
	bridgeTo(t, web.URL, strings.NewReader(in), &out)
	if got := out.String(); !strings.Contains(got, unreachable) || client.Text([]byte(got), "id") != id {
		t.Errorf("got %s", got)
	}
}

func TestSubscriptionDoesNotOutliveTheInput(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // Until then, net/http does not notice a disconnect.
		<-r.Context().Done()
	}))
	defer web.Close()
	var out strings.Builder
	bridgeTo(t, web.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen"}`), &out)
	if out.Len() > 0 {
		t.Errorf("got %s", &out)
	}
}

// Two identical writes are cancelled, and then the agent makes three more.
func TestEachCancelledWriteHasOneRetry(t *testing.T) {
	keys := make(chan string, 5)
	var calls atomic.Int32
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch client.Text(body, "method") {
		case "tools/list":
			fmt.Fprint(w, tools)
		case "tools/call":
			held := calls.Add(1) <= 2
			keys <- client.Text(body, "params", "arguments", keyArgument)
			if held {
				<-r.Context().Done()
			}
			fmt.Fprint(w, `{"id":0,"result":{"content":[{"type":"text","text":"done"}],"structuredContent":{"n":1.0}}}`)
		}
	}))
	defer web.Close()

	stdin, host := io.Pipe()
	var sent []string
	go func() {
		defer host.Close()
		for n := range 5 {
			fmt.Fprintln(host, strings.Replace(request("keyed"), id, fmt.Sprint(n), 1))
			sent = append(sent, <-keys)
			if n == 1 {
				fmt.Fprintln(host, `{"method":"notifications/cancelled","params":{"requestId":0}}`)
				fmt.Fprintln(host, `{"method":"notifications/cancelled","params":{"requestId":1}}`)
			}
		}
	}()
	var out strings.Builder
	bridgeTo(t, web.URL, stdin, &out)

	if sent[0] == sent[1] || !slices.Equal(sent[:2], sent[2:4]) || slices.Contains(sent[:2], sent[4]) {
		t.Errorf("the calls had the keys %q", sent)
	}
	for line := range strings.Lines(out.String()) {
		merged := client.Text([]byte(line), "id") != "4"
		if strings.Contains(line, `"done"},`+mergeNotice) != merged || !strings.Contains(line, `{"n":1.0}`) {
			t.Errorf("merged is %t, and the agent is told %s", merged, line)
		}
	}
	if got := strings.Count(out.String(), "\n"); got != 3 {
		t.Errorf("got %d responses", got)
	}
}

func TestAKeyIsForgottenWhenTheGatewayForgetsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var u unknownWrites
		u.add(fingerprint{}, "old")
		time.Sleep(keyTTL + time.Second)
		u.add(fingerprint{}, "new")
		if got := u.take(fingerprint{}, ""); got != "new" {
			t.Errorf("got %q", got)
		}
	})
}

// A call through call_tool is retried exactly when the tool that it names would be.
func TestRetriesThroughCallTool(t *testing.T) {
	const listed = `{"id":1,"result":{"tools":[{"name":"search_tools"},{"name":"call_tool","inputSchema":{"properties":{"idempotencyKey":{}}}}]}}`
	for name, c := range map[string]struct {
		arguments string
		attempts  int
		// outerKey is a pattern for the key beside the tool's name.
		outerKey string
	}{
		"a keyed write":             {`{"name":"keyed","arguments":{"n":1}}`, 2, `^\w+$`},
		"no arguments":              {`{"name":"keyed"}`, 2, `^\w+$`},
		"a key inside":              {`{"name":"keyed","arguments":{"idempotencyKey":"mine"}}`, 2, `^$`},
		"a key in _meta":            {`{"name":"keyed","arguments":{"_meta":{"idempotencyKey":"mine"}}}`, 2, `^mine$`},
		"a read":                    {`{"name":"read"}`, 2, `^$`},
		"a write that takes no key": {`{"name":"write"}`, 1, `^$`},
		"a tool that is not found":  {`{"name":"other"}`, 1, `^$`},
	} {
		t.Run(name, func(t *testing.T) {
			var sent []string
			web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				switch client.Text(body, "params", "name") {
				case "":
					fmt.Fprint(w, listed)
				case "search_tools":
					fmt.Fprintf(w, `{"id":1,"result":{"content":[{"text":%q}]}}`, []byte(client.Member([]byte(tools), "result")))
				default:
					sent = append(sent, string(client.Member(body, "params", "arguments")))
					[]http.HandlerFunc{reply(502, ""), reply(200, success)}[len(sent)-1](w, r)
				}
			}))
			bridgeTo(t, web.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"call_tool","arguments":`+c.arguments+`}}`), io.Discard)
			web.Close()

			first := []byte(sent[0])
			unchanged := bytes.Equal(client.Member(first, "arguments"), client.Member([]byte(c.arguments), "arguments"))
			if len(sent) != c.attempts || sent[0] != sent[len(sent)-1] || !unchanged || !regexp.MustCompile(c.outerKey).MatchString(client.Text(first, keyArgument)) {
				t.Errorf("the attempts were %s", sent)
			}
		})
	}
}
