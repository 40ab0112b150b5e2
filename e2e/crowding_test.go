package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

const postHead = "POST /mcp/v1 HTTP/1.1\r\nHost: gateway\r\nContent-Type: application/json\r\n"

// A slowClient sends its opening, and then its drip twice a second.
type slowClient struct {
	opening, drip string
}

func slowHTTP1Body(sent int) slowClient {
	return slowClient{opening: postHead + "Content-Length: 1048576\r\n\r\n" + strings.Repeat(" ", sent), drip: " "}
}

func slowHTTP2Body(sent int) slowClient {
	var head, opening, drip bytes.Buffer
	for _, field := range [][2]string{{":method", "POST"}, {":scheme", "http"}, {":authority", "gateway"}, {":path", "/mcp/v1"}} {
		_ = hpack.NewEncoder(&head).WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true})
	}
	frames := http2.NewFramer(&opening, nil)
	_ = frames.WriteSettings()
	_ = frames.WriteSettingsAck()
	_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: head.Bytes(), EndHeaders: true})
	for ; sent > 0; sent -= 16000 {
		_ = frames.WriteData(1, false, make([]byte, min(sent, 16000)))
	}
	_ = http2.NewFramer(&drip, nil).WriteData(1, false, []byte(" "))
	return slowClient{opening: http2.ClientPreface + opening.String(), drip: drip.String()}
}

// hold keeps one connection until the gateway closes it. It calls opened once it has sent its opening, or failed to.
func (c slowClient) hold(ctx context.Context, address string, opened func()) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		opened()
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, err = io.WriteString(conn, c.opening)
	opened()
	for err == nil {
		_ = conn.SetReadDeadline(time.Now().Add(500 * time.Millisecond))
		if _, err = io.Copy(io.Discard, conn); !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		_, err = io.WriteString(conn, c.drip)
	}
}

// crowd opens n connections, which last until the gateway closes them or the test ends.
func (c slowClient) crowd(t *testing.T, gw *rig.Gateway, n int) {
	u, _ := url.Parse(gw.URL)
	var opened, ended sync.WaitGroup
	opened.Add(n)
	for range n {
		ended.Go(func() { c.hold(t.Context(), u.Host, opened.Done) })
	}
	t.Cleanup(ended.Wait)
	opened.Wait()
}

// servesANewClient allows less time than any fixed timeout of Envoy's would need to make room.
func servesANewClient(t *testing.T, client rig.Client) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
	defer cancel()
	if err := testkit.Poll(ctx, func() bool {
		r, _ := client.Try(ctx, http.MethodPost, strings.NewReader(rig.ToolCall(search, `{}`)))
		return r.Status == http.StatusOK
	}); err != nil {
		t.Error("a new client is locked out")
	}
}

func TestSlowClientsMakeRoom(t *testing.T) {
	t.Parallel()
	const connections = 40
	cert := testkit.NewCertificate(t, "127.0.0.1")
	withTLS := []string{"--tls-cert", cert.CertFile, "--tls-key", cert.KeyFile}
	for name, c := range map[string]struct {
		slowClient
		flags []string
	}{
		"silent":               {},
		"silent before TLS":    {flags: withTLS},
		"idle after a request": {slowClient: slowClient{opening: "GET /mcp/v1/health HTTP/1.1\r\nHost: gateway\r\n\r\n"}},
		"slow headers":         {slowClient: slowClient{opening: postHead + "X-Slow: ", drip: "x"}},
		"slow HTTP/1.1 body":   {slowClient: slowHTTP1Body(1)},
		"slow HTTP/2 body":     {slowClient: slowHTTP2Body(1)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, rig.Run, append([]string{"--max-connections", fmt.Sprint(connections)}, c.flags...)...)
			over := func() rig.Client {
				return f.agent.Over(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: cert.Roots}, DisableKeepAlives: true})
			}
			// Calls that wait for the upstream send nothing either, and come from the same address.
			held, arrived, release := fake.Hold(fake.OK)
			f.up.Respond(t, held)
			waiting := make(chan rig.Reply)
			for tool, arguments := range map[string]string{balance: `{}`, purchase: purchaseArguments} {
				go func() { waiting <- over().NewIdempotencyKey().Call(t, tool, arguments) }()
				<-arrived
			}
			f.up.Respond(t, fake.OK)

			c.crowd(t, f.Gateway, 2*connections)
			servesANewClient(t, over())
			close(release)
			for range 2 {
				(<-waiting).OK(t)
			}
		})
	}
}

func TestUnfinishedBodiesMakeRoom(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]slowClient{"HTTP1": slowHTTP1Body(1_000_000), "HTTP2": slowHTTP2Body(1_000_000)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, rig.Run, "--max-heap-mib", "96")
			c.crowd(t, f.Gateway, 150)
			time.Sleep(200 * time.Millisecond) // Envoy measures its memory only now and then.
			servesANewClient(t, f.agent)
		})
	}
}
