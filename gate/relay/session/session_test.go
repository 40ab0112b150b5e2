package session

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/gate/relay"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/mcptest"
	"mcpgate/mcpcore"
)

// A fixture is a pool, with its log.
type fixture struct {
	*Pool
	t        *testing.T
	server   *mcptest.Server // for HTTP
	registry *prometheus.Registry

	logMu sync.Mutex
	log   bytes.Buffer
}

func (f *fixture) Write(line []byte) (int, error) {
	f.logMu.Lock()
	defer f.logMu.Unlock()
	return f.log.Write(line)
}

func (f *fixture) logged() string {
	f.logMu.Lock()
	defer f.logMu.Unlock()
	return f.log.String()
}

func (f *fixture) awaitLog(text string) {
	f.t.Helper()
	testkit.Eventually(f.t, "the log has "+text, func() bool { return strings.Contains(f.logged(), text) })
}

func newFixture(t *testing.T, o Options, open func(Options) *Pool) *fixture {
	f := &fixture{t: t, registry: prometheus.NewRegistry()}
	o.Version, o.Log = "test", slog.New(slog.NewTextHandler(f, nil))
	o.Metrics = NewMetrics(f.registry).Source("corp", "wiki")
	f.Pool = open(o)
	t.Cleanup(func() { f.Close(t.Context()) })
	return f
}

func overHTTP(t *testing.T, server *mcptest.Server, o Options) *fixture {
	base, _ := url.Parse(server.URL)
	transport := &http.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	f := newFixture(t, o, func(o Options) *Pool { return OverHTTP(relay.Direct(transport, base), "wiki", base.RequestURI(), o) })
	f.server = server
	return f
}

func overStdio(t *testing.T, c Command, o Options) *fixture {
	return newFixture(t, o, func(o Options) *Pool { return OverStdio(c, o) })
}

// bothTransports runs a test against a legacy server with sessions, in JSON and in SSE, and against a process.
func bothTransports(t *testing.T, o Options, test func(*testing.T, *fixture)) {
	t.Parallel()
	for name, mode := range map[string]mcptest.Mode{"json": {JSON: true}, "sse": {}} {
		t.Run(name, func(t *testing.T) { test(t, overHTTP(t, mcptest.Serve(t, mode), o)) })
	}
	t.Run("stdio", func(t *testing.T) { test(t, overStdio(t, Command{Args: mcptest.Command("2025-11-25")}, o)) })
}

func (f *fixture) open(owner string) Server {
	f.t.Helper()
	server, err := f.Open(f.t.Context(), owner, nil)
	if err != nil {
		f.t.Fatalf("Open: %v\n%s", err, f.logged())
	}
	return server
}

func toolCall(owner, tool, arguments string, headers ...mcpcore.Header) *upstream.Request {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":"mine","method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments)
	return &upstream.Request{Session: owner, Body: []byte(body), Headers: headers}
}

// An answer is a response whose body has been read.
type answer struct {
	relay.Response
	body string
}

func read(response relay.Response) answer {
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return answer{response, string(body)}
}

func (f *fixture) call(owner, tool, arguments string, headers ...mcpcore.Header) answer {
	ctx, cancel := context.WithTimeout(f.t.Context(), testkit.Timeout)
	defer cancel()
	return read(f.Send(ctx, toolCall(owner, tool, arguments, headers...)))
}

// text returns the text of a tool's result, or describes what came instead.
func (a answer) text() string {
	var response struct {
		Result struct {
			Content []struct {
				Text string `json:"text"`
			} `json:"content"`
		} `json:"result"`
	}
	if json.Unmarshal([]byte(a.body), &response) != nil || len(response.Result.Content) == 0 {
		return fmt.Sprintf("delivery %d, status %d, cause %q, body %.300q", a.Delivery, a.Status, a.Cause, a.body)
	}
	return response.Result.Content[0].Text
}

func (f *fixture) wantCount(owner string, want int) {
	f.t.Helper()
	equal(f.t, owner+"'s count", f.call(owner, "count", "{}").text(), strconv.Itoa(want))
}

// metric returns the value of the gauge of sessions, or of the counter of those that ended for a reason.
func (f *fixture) metric(reason string) float64 {
	families, _ := f.registry.Gather()
	for _, family := range families {
		for _, m := range family.Metric {
			if reason == "" && m.Gauge != nil || m.Label[1].GetValue() == reason {
				return m.Gauge.GetValue() + m.Counter.GetValue()
			}
		}
	}
	return -1
}

func (f *fixture) wantEnded(reason string, want float64) {
	f.t.Helper()
	equal(f.t, "sessions ended as "+reason, f.metric(reason), want)
}

func (f *fixture) awaitSessions(want float64) {
	f.t.Helper()
	testkit.Eventually(f.t, fmt.Sprint(want, " sessions are open"), func() bool { return f.metric("") == want })
}

// started grows when the server starts a slow call.
func (f *fixture) started() int {
	if f.server != nil {
		return int(f.server.Calls.Load())
	}
	return strings.Count(f.logged(), "slow has started")
}

// occupy starts a call that runs until the returned function cancels it.
func (f *fixture) occupy(owner string) (end func() answer) {
	ctx, cancel := context.WithCancel(f.t.Context())
	before := f.started()
	done := make(chan answer, 1)
	go func() { done <- read(f.Send(ctx, toolCall(owner, "slow", `{"ms":60000}`))) }()
	testkit.Eventually(f.t, "the call is under way", func() bool { return f.started() > before })
	return func() answer { cancel(); return <-done }
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestEveryKindOfServer(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, f *fixture, version mcpcore.Version, stateless bool) {
		equal(t, "server", f.open("ann"), Server{Version: version, Stateless: stateless, Instructions: "A server for tests.", Tools: true})
		equal(t, "Has", f.Has("ann"), true)
		equal(t, "Has of another", f.Has("bob"), false)

		const arguments = `{"n":12345678901234567890.10,"s":"<&>"}`
		request := toolCall("ann", "echo", arguments)
		if version.Modern() {
			meta := fmt.Sprintf(`"params":{"_meta":{%q:%q,%q:{}},`, mcpcore.MetaVersion, version, mcpcore.MetaCapabilities)
			request.Body = bytes.Replace(request.Body, []byte(`"params":{`), []byte(meta), 1)
		}
		a := read(f.Send(t.Context(), request))
		equal(t, "text", a.text(), arguments)
		equal(t, "length", a.Headers.Get("content-length"), strconv.Itoa(len(a.body)))
		testkit.Contains(t, a.body, `"id":"mine"`, `"structuredContent":{"n":12345678901234567890.10`)
	}
	for _, version := range mcpcore.Versions {
		for _, mode := range []mcptest.Mode{{}, {JSON: true}, {Stateless: true}, {Stateless: true, JSON: true}} {
			mode.Version = string(version)
			if mode.Stateless || !version.Modern() {
				t.Run(fmt.Sprintf("%+v", mode), func(t *testing.T) {
					check(t, overHTTP(t, mcptest.Serve(t, mode), Options{}), version, mode.Stateless)
				})
			}
		}
	}
	for _, version := range append([]mcpcore.Version{v20241105}, mcpcore.Versions...) {
		t.Run("stdio "+string(version), func(t *testing.T) {
			check(t, overStdio(t, Command{Args: mcptest.Command(string(version))}, Options{}), version, false)
		})
	}
}

func TestOwnersHaveSessionsOfTheirOwn(t *testing.T) {
	bothTransports(t, Options{}, func(t *testing.T, f *fixture) {
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { f.call("ann", "count", "{}") })
		}
		callers.Wait()
		f.wantCount("bob", 1)
		f.wantCount("", 1)
		f.wantCount("ann", 9)
		f.awaitSessions(3)

		f.Forget("ann")
		equal(t, "Has", f.Has("ann"), false)
		f.wantCount("ann", 1)
		f.awaitSessions(3)
	})
}

func TestIdleSessionsEnd(t *testing.T) {
	bothTransports(t, Options{IdleTimeout: 50 * time.Millisecond}, func(t *testing.T, f *fixture) {
		equal(t, "a call that outlasts the timeout", f.call("ann", "slow", `{"ms":150}`).text(), "done")
		f.awaitSessions(0)
		f.wantEnded(reasonIdle, 1)
		f.wantCount("ann", 1)
	})
}

func TestMax(t *testing.T) {
	bothTransports(t, Options{Max: 2}, func(t *testing.T, f *fixture) {
		f.wantCount("", 1)
		f.wantCount("ann", 1)
		f.wantCount("bob", 1)
		f.wantCount("ann", 2)
		f.wantCount("cat", 1)
		equal(t, "the least recently used is kept", f.Has("bob"), false)
		f.wantCount("ann", 3)
		f.wantEnded(reasonEvicted, 1)

		defer f.occupy("ann")()
		defer f.occupy("cat")()
		a := f.call("bob", "count", "{}")
		equal(t, "delivery", a.Delivery, upstream.Busy)
		testkit.Contains(t, a.Cause, ErrFull.Error(), "the limit is 2")
		f.wantCount("", 2)
	})
}

func TestTooLargeFailsOnlyItsCall(t *testing.T) {
	bothTransports(t, Options{}, func(t *testing.T, f *fixture) {
		f.wantCount("ann", 1)
		a := f.call("ann", "large", fmt.Sprintf(`{"bytes":%d}`, mcpcore.MaxAnswerBytes+100_000))
		equal(t, "delivery", a.Delivery, upstream.Answered)
		equal(t, "length", a.Headers.Get("content-length"), strconv.Itoa(mcpcore.MaxAnswerBytes+1))
		equal(t, "body", a.body, "")
		f.wantCount("ann", 2)
	})
}

func TestUnreadLargeResponsesAreBounded(t *testing.T) {
	bothTransports(t, Options{}, func(t *testing.T, f *fixture) {
		const size = 2 * largeResponse
		arguments := fmt.Sprintf(`{"bytes":%d}`, size)
		var unread []relay.Response
		for range maxLargeResponses {
			unread = append(unread, f.Send(t.Context(), toolCall("ann", "large", arguments)))
		}
		f.wantCount("ann", 1)
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		equal(t, "one too many", read(f.Send(ctx, toolCall("ann", "large", arguments))).Delivery, upstream.TimedOut)

		for _, response := range unread {
			equal(t, "size", len(read(response).text()), size)
			equal(t, "size of the next", len(f.call("ann", "large", arguments).text()), size)
		}
	})
}

func TestAbandonedCallIsCancelled(t *testing.T) {
	bothTransports(t, Options{}, func(t *testing.T, f *fixture) {
		f.wantCount("ann", 1)
		equal(t, "delivery", f.occupy("ann")().Delivery, upstream.Broken)
		testkit.Eventually(t, "the server cancels the call", func() bool {
			return f.server != nil && f.server.Cancelled.Load() == 1 || strings.Contains(f.logged(), "slow was cancelled")
		})
		f.wantCount("ann", 2)
	})
}

func TestForgetLetsCallsFinish(t *testing.T) {
	bothTransports(t, Options{}, func(t *testing.T, f *fixture) {
		done := make(chan answer)
		go func() { done <- f.call("ann", "slow", `{"ms":200}`) }()
		testkit.Eventually(t, "the call is under way", func() bool { return f.started() > 0 })
		f.Forget("ann")
		equal(t, "result", (<-done).text(), "done")
		f.awaitSessions(0)
	})
}

func TestCloseWaitsForCalls(t *testing.T) {
	bothTransports(t, Options{}, func(t *testing.T, f *fixture) {
		end := f.occupy("ann")
		ctx, giveUp := context.WithCancel(t.Context())
		closed := make(chan struct{})
		go func() { f.Close(ctx); close(closed) }()
		testkit.Eventually(t, "the pool is closing", func() bool { return !f.Has("ann") })
		equal(t, "a new call", f.call("bob", "count", "{}").Delivery, upstream.NotSent)
		select {
		case <-closed:
			t.Error("Close did not wait")
		case <-time.After(100 * time.Millisecond):
		}
		giveUp()
		<-closed
		equal(t, "the call under way", end().Delivery, upstream.Broken)
		f.awaitSessions(0)
	})
}
