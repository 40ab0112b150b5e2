package relay_test

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"testing"
	"time"

	"mcpgate/gate/relay"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/mcpcore"
)

func direct(t *testing.T, base string) *relay.Relay {
	u, err := url.Parse(base)
	if err != nil {
		t.Fatal(err)
	}
	transport := new(http.Transport)
	t.Cleanup(transport.CloseIdleConnections)
	return relay.Direct(transport, u)
}

func send(ctx context.Context, r *relay.Relay, method, body string) relay.Response {
	response := r.Send(ctx, &upstream.Request{
		Method: method, Target: "/a%2Fb?q=%20", Body: []byte(body), Headers: mcpcore.Headers{{Name: "idempotency-key", Value: "k"}},
	})
	_, _ = io.Copy(io.Discard, response.Body)
	response.Body.Close()
	return response
}

// Left to itself, net/http repeats each of these when a reused connection fails.
func TestARequestIsSentOnceAndUnchanged(t *testing.T) {
	for _, tc := range []struct{ method, body, length string }{{"POST", "{}", "2"}, {"POST", "", "0"}, {"DELETE", "", "0"}, {"GET", "", "0"}} {
		up := fake.NewUpstream(t)
		r := direct(t, up.URL)
		if got := send(t.Context(), r, tc.method, tc.body); got.Delivery != upstream.Answered || got.Headers.Get("content-type") != "application/json" {
			t.Fatalf("%v: %+v", tc, got)
		}
		if got := up.One(t); got.URI != "/a%2Fb?q=%20" || got.Body != tc.body || got.Header.Get("Content-Length") != tc.length {
			t.Errorf("%v arrived as %+v", tc, got)
		}

		up.Respond(t, fake.Reset)
		if got := send(t.Context(), r, tc.method, tc.body); got.Delivery != upstream.Broken {
			t.Errorf("%v: %+v", tc, got)
		}
		up.One(t)
	}
}

func TestOnlyARequestWithNoConnectionIsNotSent(t *testing.T) {
	untrusted := fake.NewTLSUpstream(t, testkit.NewCertificate(t, "127.0.0.1"))
	for base, cause := range map[string]string{"http://" + testkit.FreeAddress(): "refused", untrusted.URL: "certificate"} {
		got := send(t.Context(), direct(t, base), "POST", "{}")
		if got.Delivery != upstream.NotSent {
			t.Errorf("%s: %+v", base, got)
		}
		testkit.Contains(t, got.Cause, cause)
	}

	up := fake.NewUpstream(t)
	r := direct(t, up.URL)
	send(t.Context(), r, "POST", "{}")
	up.Respond(t, fake.Hang)
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if got := send(ctx, r, "POST", "{}"); got.Delivery != upstream.TimedOut {
		t.Errorf("%+v", got)
	}
}
