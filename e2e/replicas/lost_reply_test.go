package replicas

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"mcpgate/internal/testkit/redistest"
)

func TestRedisGrantsAClaimAndItsReplyIsLost(t *testing.T) {
	t.Parallel()
	proxy := newLossyProxy(t, redistest.StartServer(t).Addr)
	p := startPair(t, proxy.Addr().String())

	t.Run("the Redis client's retry recognizes its claim", func(t *testing.T) {
		call := order("buy", "lost")
		proxy.toLose.Store(1)
		r := agentAt(p.a).Post(t, call)
		if proxy.toLose.Load() > 0 {
			t.Error("no reply was lost")
		}
		checkReplay(t, agentAt(p.b).Post(t, call), r.OK(t))
		p.checkDeliveries(t, "lost", 1)
	})

	t.Run("a claim that is never confirmed is released", func(t *testing.T) {
		const all = 1000
		call := order("buy", "unconfirmed")
		proxy.toLose.Store(all)
		agentAt(p.a).Post(t, call).Fails(t, http.StatusOK, "idempotency_unavailable")
		if proxy.toLose.Load() == all {
			t.Error("Redis never granted the claim")
		}
		p.up.None(t)
		proxy.toLose.Store(0)
		postAfterOutage(t, agentAt(p.b), call).OK(t)
		p.checkDeliveries(t, "unconfirmed", 1)
	})
}

// A lossyProxy relays to Redis, and hangs up in place of a reply that grants a claim.
type lossyProxy struct {
	net.Listener
	toLose atomic.Int64
}

func newLossyProxy(t *testing.T, redis string) *lossyProxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	proxy := &lossyProxy{Listener: listener}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go proxy.relay(client, redis)
		}
	}()
	return proxy
}

func (l *lossyProxy) relay(client net.Conn, redis string) {
	defer client.Close()
	server, err := net.Dial("tcp", redis)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	for reply := make([]byte, 64<<10); ; {
		n, err := server.Read(reply)
		if err != nil || bytes.Contains(reply[:n], []byte("claimed")) && l.toLose.Add(-1) >= 0 {
			return
		}
		_, _ = client.Write(reply[:n]) // If the client has gone, the copy above ends this loop.
	}
}
