package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// sendRaw returns the response to a request that net/http would not send.
func sendRaw(t *testing.T, gw *rig.Gateway, request string) rig.Reply {
	t.Helper()
	u, _ := url.Parse(gw.URL)
	conn, err := net.Dial("tcp", u.Host)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, request) // Any failure shows in the response.
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return rig.Reply{Status: resp.StatusCode, Header: resp.Header, Body: string(body)}
}

// logsCause checks that an error has one request id in its header, its body and the log.
func logsCause(t *testing.T, gw *rig.Gateway, r rig.Reply, cause string) {
	t.Helper()
	id := r.Header.Get("X-Request-Id")
	if len(id) < 20 {
		t.Errorf("the request id is %q", id)
	}
	testkit.Contains(t, r.Body, `"requestId":"`+id+`"`)
	line := fmt.Sprintf(`"requestId":%q,"status":%d,"cause":"%s`, id, r.Status, cause)
	testkit.Eventually(t, "the log has "+line, func() bool { return strings.Contains(gw.Log(), line) })
}

// Envoy gives every reply to gRPC the HTTP status 200.
func TestAGRPCCallIsRefusedWithAGRPCStatus(t *testing.T) {
	t.Parallel()
	f := newFixture(t, rig.Run)
	call := func(c rig.Client) rig.Reply {
		return c.Over(rig.Transport(t, (*http.Protocols).SetUnencryptedHTTP2)).With("Content-Type", "application/grpc").Call(t, balance, `{}`)
	}
	if status := call(rig.NewClient(f.agent.URL + "/shop.Orders/List")).Header.Get("Grpc-Status"); status != "12" {
		t.Errorf("the gRPC status of an unknown path is %q", status)
	}
	r := call(f.agent)
	if status := r.Header.Get("Grpc-Status"); status != "2" {
		t.Errorf("the gRPC status is %q", status)
	}
	testkit.Contains(t, r.Header.Get("Grpc-Message"), "Content-Type: application/json")
}

func TestEnvoysMemoryShed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, rig.Run, "--max-heap-mib", "1")
	testkit.Eventually(t, "it is not ready", func() bool { return strings.Contains(rig.Get(t, f.OpsURL+"/readyz").Body, "no memory") })
	hasStatus(t, rig.Get(t, f.OpsURL+"/readyz"), http.StatusServiceUnavailable)
	for _, protocol := range []func(*http.Protocols, bool){(*http.Protocols).SetHTTP1, (*http.Protocols).SetUnencryptedHTTP2} {
		r := f.agent.Over(rig.Transport(t, protocol)).With("X-Request-Id", `"mine`).Call(t, balance, `{}`).Fails(t, http.StatusServiceUnavailable, "backpressure_shed")
		if got := r.Header.Get("Retry-After"); got != "1" {
			t.Errorf("Retry-After is %q", got)
		}
		logsCause(t, f.Gateway, r, "")
	}
	testkit.Contains(t, f.Log(), `"cause":"overload"`)
}

func TestEnvoysErrorsAreLogged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, rig.Run, "--max-connections", "1") // So that timeouts are at their shortest.
	for _, unfinished := range []string{postHead, postHead + "Content-Length: 9\r\n\r\n{"} {
		r := sendRaw(t, f.Gateway, unfinished)
		hasStatus(t, r, http.StatusRequestTimeout)
		logsCause(t, f.Gateway, r, "stream_idle_timeout")
	}

	f.up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
		fake.Chunked(http.StatusOK, "application/json", "{")(w, r)
		panic(http.ErrAbortHandler)
	})
	r := f.agent.Call(t, balance, `{}`)
	logsCause(t, f.Gateway, r, "upstream_reset")
}

func TestHTTP10(t *testing.T) {
	t.Parallel()
	f := newFixture(t, rig.Run)
	for _, message := range []string{rig.ToolCall(balance, `{}`), rig.ToolCall(purchase, purchaseArguments), rig.Message("tools/list", `{}`)} {
		r := sendRaw(t, f.Gateway, fmt.Sprintf("POST /mcp/v1 HTTP/1.0\r\nAuthorization: Bearer %s\r\nIdempotency-Key: k\r\n"+
			"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", fake.AgentKey, len(message), message))
		if length := r.Header.Get("Content-Length"); r.Status != http.StatusOK || length != fmt.Sprint(len(r.Body)) || !strings.Contains(r.Body, `"result":`) {
			t.Errorf("%s: got a length of %q, and %v", message, length, r)
		}
	}
}
