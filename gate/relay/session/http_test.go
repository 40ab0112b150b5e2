package session

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/mcptest"
	"mcpgate/mcpcore"
)

// on has handle answer the requests whose HTTP method or body has a text, and counts them.
func on(text string, count *atomic.Int64, handle func(w http.ResponseWriter, r *http.Request, id string, next http.Handler)) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			if !strings.Contains(r.Method+string(body), text) {
				next.ServeHTTP(w, r)
				return
			}
			count.Add(1)
			handle(w, r, mcpcore.SelectText(body, []string{"id"}), next)
		})
	}
}

type handler = func(http.ResponseWriter, *http.Request, string, http.Handler)

// reply answers with a body in which $ID stands for the request's id.
func reply(status int, contentType, body string) handler {
	return func(w http.ResponseWriter, _ *http.Request, id string, _ http.Handler) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, strings.ReplaceAll(body, "$ID", id))
	}
}

func hang(_ http.ResponseWriter, r *http.Request, _ string, _ http.Handler) { <-r.Context().Done() }
func drop(http.ResponseWriter, *http.Request, string, http.Handler)         { panic(http.ErrAbortHandler) }

const (
	jsonType   = "application/json"
	streamType = "text/event-stream"
)

func TestHTTPServersThatDislikeDiscover(t *testing.T) {
	t.Parallel()
	for name, handle := range map[string]handler{
		"400": reply(400, "text/plain", "no"), "403": reply(403, "text/html", ""), "500": reply(500, jsonType, "{}"),
		"202": reply(202, "", ""), "empty result": reply(200, jsonType, `{"jsonrpc":"2.0","id":$ID,"result":{}}`),
		"hang": hang, "drop": drop,
	} {
		t.Run(name, func(t *testing.T) {
			var probes atomic.Int64
			f := overHTTP(t, mcptest.Serve(t, mcptest.Mode{}, on("server/discover", &probes, handle)), Options{})
			f.probeWait = 300 * time.Millisecond
			equal(t, "version", f.open("ann").Version, mcpcore.V20251125)
			equal(t, "version", f.open("bob").Version, mcpcore.V20251125)
			equal(t, "probes", probes.Load(), 1)
		})
	}
}

func TestModernServerThatWasTakenForLegacy(t *testing.T) {
	t.Parallel()
	var probes atomic.Int64
	slowAtFirst := func(w http.ResponseWriter, r *http.Request, id string, next http.Handler) {
		if probes.Load() == 1 {
			hang(w, r, id, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
	refusal := reply(400, jsonType, `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32022,"message":"unsupported"}}`)
	server := mcptest.Serve(t, mcptest.Mode{Stateless: true}, on("server/discover", &probes, slowAtFirst), on(`"initialize"`, new(atomic.Int64), refusal))
	f := overHTTP(t, server, Options{})
	f.probeWait = 300 * time.Millisecond
	equal(t, "after a cold start", f.open("ann").Version, mcpcore.V20260728)

	f.legacyUntil.Store(time.Now().Add(legacyMemory).Unix())
	equal(t, "after an upgrade", f.open("bob").Version, mcpcore.V20260728)
	equal(t, "the era is remembered", f.legacyUntil.Load(), 0)
}

func TestHandshakeOutlivesItsWaiter(t *testing.T) {
	t.Parallel()
	var handshakes atomic.Int64
	proceed := make(chan struct{})
	held := func(w http.ResponseWriter, r *http.Request, _ string, next http.Handler) {
		<-proceed
		next.ServeHTTP(w, r)
	}
	f := overHTTP(t, mcptest.Serve(t, mcptest.Mode{}, on(`"initialize"`, &handshakes, held)), Options{})
	for range 3 {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		equal(t, "delivery", read(f.Send(ctx, toolCall("ann", "count", "{}"))).Delivery, upstream.NotSent)
		cancel()
	}
	equal(t, "Has", f.Has("ann"), false)
	close(proceed)
	testkit.Eventually(t, "the handshake ends", func() bool { return f.Has("ann") })
	f.wantCount("ann", 1)
	equal(t, "handshakes", handshakes.Load(), 1)
}

func TestRefusedHandshake(t *testing.T) {
	t.Parallel()
	for status, delivery := range map[int]upstream.Delivery{401: upstream.Answered, 500: upstream.NotSent, 307: upstream.NotSent} {
		f := overHTTP(t, mcptest.Serve(t, mcptest.Mode{}, on("POST", new(atomic.Int64), reply(status, "text/plain", "no"))), Options{})
		_, err := f.Open(t.Context(), "ann", nil)
		if got, ok := errors.AsType[*StatusError](err); !ok || got.Status != status {
			t.Errorf("Open: got %v, want status %d", err, status)
		}
		equal(t, "delivery", f.call("ann", "count", "{}").Delivery, delivery)
	}
}

func TestLostSessionIsOpenedAgain(t *testing.T) {
	t.Parallel()
	const rpcError = `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":%q}}`
	for name, gone := range map[string]handler{
		"the SDK's 404":       nil,
		"404 with JSON-RPC":   reply(404, jsonType, fmt.Sprintf(rpcError, "Session not found")),
		"400":                 reply(400, jsonType, fmt.Sprintf(rpcError, "Bad Request: No valid session ID provided")),
		"400 with the id":     reply(400, jsonType, `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`),
		"400 as text":         reply(400, "text/plain", "Bad Request: No valid session ID provided"),
		"400 after a restart": reply(400, jsonType, fmt.Sprintf(rpcError, "Bad Request: Server not initialized")),
		"Python's 404":        reply(404, jsonType, `{"jsonrpc":"2.0","id":"server-error","error":{"code":-32600,"message":"Session not found"}}`),
	} {
		t.Run(name, func(t *testing.T) {
			var server *mcptest.Server
			var handshakes atomic.Int64
			pass := func(w http.ResponseWriter, r *http.Request, _ string, next http.Handler) { next.ServeHTTP(w, r) }
			server = mcptest.Serve(t, mcptest.Mode{}, on(`"initialize"`, &handshakes, pass),
				on("tools/call", new(atomic.Int64), func(w http.ResponseWriter, r *http.Request, id string, next http.Handler) {
					known := func(s *mcp.ServerSession) bool { return s.ID() == r.Header.Get(mcpcore.HeaderSession) }
					if gone == nil || slices.ContainsFunc(slices.Collect(server.Sessions()), known) {
						next.ServeHTTP(w, r)
					} else {
						gone(w, r, id, next)
					}
				}))
			f := overHTTP(t, server, Options{Max: 1})
			f.wantCount("ann", 1)
			server.EndSessions()

			var callers sync.WaitGroup
			for range 10 {
				callers.Go(func() { equal(t, "status", f.call("ann", "count", "{}").Status, 200) })
			}
			callers.Wait()
			f.wantCount("ann", 11)
			equal(t, "handshakes", handshakes.Load(), 2)
			f.wantEnded(reasonLost, 1)
		})
	}
}

func TestAToolsErrorIsNotResent(t *testing.T) {
	t.Parallel()
	for _, status := range []int{400, 404} {
		for _, body := range []string{
			`{"jsonrpc":"2.0","id":$ID,"error":{"code":-32603,"message":"browser session not found"}}`,
			`{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"Session not found"}}`,
			`{"jsonrpc":"2.0","id":$ID,"error":{"code":-32000,"message":"Session not found"}}`,
		} {
			var sent atomic.Int64
			f := overHTTP(t, mcptest.Serve(t, mcptest.Mode{}, on(`"browse"`, &sent, reply(status, jsonType, body))), Options{})
			f.wantCount("ann", 1)
			equal(t, "status", f.call("ann", "browse", "{}").Status, status)
			equal(t, fmt.Sprint("requests for ", status, body), sent.Load(), 1)
			f.wantCount("ann", 2)
		}
	}
}

func TestSessionRefusedInOtherWordsIsReplacedForTheNextCall(t *testing.T) {
	t.Parallel()
	var expired atomic.Bool
	f := overHTTP(t, mcptest.Serve(t, mcptest.Mode{}, on("POST", new(atomic.Int64), func(w http.ResponseWriter, r *http.Request, id string, next http.Handler) {
		if r.Header.Get(mcpcore.HeaderSession) == "" {
			expired.Store(false)
		}
		if expired.Load() {
			reply(400, "text/plain", "that has expired")(w, r, id, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})), Options{})
	f.wantCount("ann", 1)
	expired.Store(true)
	equal(t, "status", f.call("ann", "count", "{}").Status, 400)
	f.wantCount("ann", 1)
}

func TestSessionThatIsAlwaysGone(t *testing.T) {
	t.Parallel()
	var sent atomic.Int64
	f := overHTTP(t, mcptest.Serve(t, mcptest.Mode{}, on("tools/call", &sent, reply(404, "text/plain", ""))), Options{})
	equal(t, "status", f.call("ann", "count", "{}").Status, 404)
	equal(t, "requests", sent.Load(), 2)
}

func TestOneBadResponse(t *testing.T) {
	t.Parallel()
	const result = `{"jsonrpc":"2.0","id":$ID,"result":{"new": 1e999}}`
	const answered = `{"jsonrpc":"2.0","id":"mine","result":{"new": 1e999}}`
	progress := `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"message":"` + strings.Repeat("x", 100_000) + "\"}}\r\n\r\n"
	for name, c := range map[string]struct {
		handle   handler
		delivery upstream.Delivery
		status   int
		body     string
	}{
		"500":             {reply(500, "text/plain", "oops"), upstream.Answered, 500, "oops"},
		"400":             {reply(400, "text/plain", "bad"), upstream.Answered, 400, "bad"},
		"redirect":        {reply(307, "text/plain", ""), upstream.Answered, 307, ""},
		"bad JSON":        {reply(200, jsonType, "{"), upstream.Broken, 0, ""},
		"HTML":            {reply(200, "text/html", "<p>"), upstream.Broken, 0, ""},
		"wrong id":        {reply(200, jsonType, `{"jsonrpc":"2.0","id":0,"result":{}}`), upstream.Broken, 0, ""},
		"no result":       {reply(200, jsonType, `{"jsonrpc":"2.0","id":$ID}`), upstream.Broken, 0, ""},
		"no response":     {reply(200, jsonType, `{"jsonrpc":"2.0","method":"notifications/message"}`), upstream.Broken, 0, ""},
		"bad event":       {reply(200, streamType, "data: {\n\n"), upstream.Broken, 0, ""},
		"empty stream":    {reply(200, streamType, ""), upstream.Broken, 0, ""},
		"drop":            {drop, upstream.Broken, 0, ""},
		"hang":            {hang, upstream.TimedOut, 0, ""},
		"unknown members": {reply(200, jsonType, result), upstream.Answered, 200, answered},
		"long stream":     {reply(200, streamType, strings.Repeat(progress, 90)+"data: "+result+"\n\n"), upstream.Answered, 200, answered},
		"error": {
			reply(200, jsonType, `{"jsonrpc":"2.0","id":$ID,"error":{"code":-1,"message":"no","data":[1.10]}}`),
			upstream.Answered, 200, `{"jsonrpc":"2.0","id":"mine","error":{"code":-1,"message":"no","data":[1.10]}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var sent atomic.Int64
			f := overHTTP(t, mcptest.Serve(t, mcptest.Mode{}, on(`"odd"`, &sent, c.handle)), Options{})
			f.wantCount("ann", 1)
			end := f.occupy("ann")
			timeout := testkit.Timeout
			if c.delivery == upstream.TimedOut {
				timeout = 300 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			a := read(f.Send(ctx, toolCall("ann", "odd", "{}")))
			if a.Delivery != c.delivery || a.Status != c.status || a.body != c.body {
				t.Error(a.text())
			}
			equal(t, "requests", sent.Load(), 1)
			f.wantCount("ann", 2)
			equal(t, "the other call", end().Cause, context.Canceled.Error())
		})
	}
}

func TestStreamIsResumed(t *testing.T) {
	t.Parallel()
	for _, status := range []int{200, 404} {
		var posts atomic.Int64
		start := reply(200, streamType, "id: $ID\nretry: 1\ndata:\n\n")
		resume := func(w http.ResponseWriter, r *http.Request, _ string, _ http.Handler) {
			reply(status, streamType, `data: {"jsonrpc":"2.0","id":$ID,"result":{}}`+"\n\n")(w, r, r.Header.Get("Last-Event-ID"), nil)
		}
		f := overHTTP(t, mcptest.Serve(t, mcptest.Mode{}, on("tools/call", &posts, start), on("GET", new(atomic.Int64), resume)), Options{})
		want := map[int]upstream.Delivery{200: upstream.Answered, 404: upstream.Broken}[status]
		equal(t, "delivery", f.call("ann", "count", "{}").Delivery, want)
		equal(t, "POSTs", posts.Load(), 1)
	}
}

func TestHeaders(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var seen []string
	record := func(w http.ResponseWriter, r *http.Request, _ string, next http.Handler) {
		mu.Lock()
		seen = append(seen, fmt.Sprint(r.Method, " ", r.RequestURI, r.Header["Authorization"], r.Header["Mcp-Protocol-Version"], r.Header["Mcp-Param-A"], len(r.Header["Mcp-Session-Id"])))
		mu.Unlock()
		next.ServeHTTP(w, r)
	}
	server := mcptest.Serve(t, mcptest.Mode{Version: "2025-06-18"}, on("", new(atomic.Int64), record))
	server.URL += "/?team=a"
	f := overHTTP(t, server, Options{})
	for _, key := range []string{"old", "new"} {
		f.call("ann", "count", "{}", mcpcore.Headers{{Name: "authorization", Value: key}, {Name: "accept", Value: jsonType}, {Name: "mcp-param-a", Value: "1"}}...)
	}
	f.Close(t.Context())
	mu.Lock()
	defer mu.Unlock()
	equal(t, "requests", strings.Join(seen, "\n"), `POST /mcp/?team=a[old] [] [] 0
POST /mcp/?team=a[old] [2025-06-18] [] 1
POST /mcp/?team=a[old] [2025-06-18] [1] 1
POST /mcp/?team=a[new] [2025-06-18] [1] 1
DELETE /mcp/?team=a[new] [2025-06-18] [] 1`)
}

func TestUnreachableServer(t *testing.T) {
	t.Parallel()
	f := overHTTP(t, &mcptest.Server{URL: "http://" + testkit.FreeAddress() + "/secret"}, Options{})
	a := f.call("ann", "count", "{}")
	equal(t, "delivery", a.Delivery, upstream.NotSent)
	testkit.Contains(t, a.Cause, "refused")
	equal(t, "the cause has the URL", strings.Contains(a.Cause, "secret"), false)
}

func TestServerRequestsInAStream(t *testing.T) {
	t.Parallel()
	replies := make(chan string, 2)
	ask := func(w http.ResponseWriter, r *http.Request, id string, _ http.Handler) {
		reply(200, streamType, `data: {"jsonrpc":"2.0","id":"ask1","method":"ping"}

data: {"jsonrpc":"2.0","id":"ask2","method":"sampling/createMessage"}

data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}

data: {"jsonrpc":"2.0","id":$ID,"result":{}}

`)(w, r, id, nil)
	}
	collect := func(_ http.ResponseWriter, r *http.Request, _ string, _ http.Handler) {
		body, _ := io.ReadAll(r.Body)
		replies <- string(body)
	}
	var changed []string
	server := mcptest.Serve(t, mcptest.Mode{}, on("tools/call", new(atomic.Int64), ask), on(`"ask`, new(atomic.Int64), collect))
	f := overHTTP(t, server, Options{ListChanged: func(owner string) { changed = append(changed, owner) }})
	equal(t, "status", f.call("ann", "count", "{}").Status, 200)
	testkit.Contains(t, <-replies, `"ask1"`, `"result":{}`)
	testkit.Contains(t, <-replies, `"ask2"`, `-32601`)
	equal(t, "changed", fmt.Sprint(changed), "[ann]")
}
