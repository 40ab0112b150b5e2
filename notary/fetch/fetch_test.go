package fetch

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// host is a loopback server. All of them share one certificate.
type host struct {
	url, caFile string
	requests    atomic.Int64
}

func newHost(t *testing.T, handler http.HandlerFunc) *host {
	h := &host{caFile: filepath.Join(t.TempDir(), "ca.pem")}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.requests.Add(1)
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	h.url = server.URL
	if err := os.WriteFile(h.caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return h
}

func (h *host) client(t *testing.T, allow ...string) *Client {
	c, err := New(Options{Allow: allow, CAFile: h.caFile})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

func TestLoopbackIsRefusedByAddressAndByName(t *testing.T) {
	h := newHost(t, hello)
	for _, target := range []string{h.url, strings.Replace(h.url, "127.0.0.1", "localhost", 1)} {
		if _, err := h.client(t).Download(t.Context(), target, t.TempDir()); !errors.Is(err, ErrNotPublic) {
			t.Errorf("%s: got %v", target, err)
		}
	}
	if h.requests.Load() != 0 {
		t.Error("a request arrived")
	}
}

func TestRedirectFromTrustedOriginIsGuarded(t *testing.T) {
	trusted, other := newHost(t, hello), newHost(t, hello)
	guarded := trusted.client(t)
	c, _, _ := guarded.ForRegistry(trusted.url)
	if _, err := c.Download(t.Context(), trusted.url+"?to=/file", t.TempDir()); err != nil {
		t.Error(err)
	}
	if _, err := c.Download(t.Context(), trusted.url+"?to="+other.url, t.TempDir()); !errors.Is(err, ErrNotPublic) || other.requests.Load() != 0 {
		t.Errorf("redirect to another port: got %v", err)
	}
	if _, err := guarded.Download(t.Context(), trusted.url, t.TempDir()); !errors.Is(err, ErrNotPublic) {
		t.Errorf("the first client gained the trust too: got %v", err)
	}
}

func TestBadOptions(t *testing.T) {
	for _, o := range []Options{
		{Allow: []string{"https://files.example"}}, {Allow: []string{"10.0.0.0/33"}}, {Allow: []string{"10.0.0"}},
		{CAFile: filepath.Join(t.TempDir(), "missing")}, {CAFile: os.DevNull},
	} {
		if _, err := New(o); err == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
}

func TestFailuresNameTheCauseAndLeaveNothing(t *testing.T) {
	h := newHost(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case "/declared":
			w.Header().Set("Content-Length", fmt.Sprint(MaxBytes+1))
		case "/streamed":
			for range MaxBytes>>20 + 1 {
				_, _ = w.Write(make([]byte, 1<<20))
			}
		case "/short":
			w.Header().Set("Content-Length", "10")
			hello(w, r)
		default:
			http.NotFound(w, r)
		}
	})
	plain, withPassword := strings.Replace(h.url, "https", "http", 1), strings.Replace(h.url, "//", "//me:secret@", 1)
	c, dir := h.client(t, "127.0.0.1"), t.TempDir()
	for target, want := range map[string]string{
		plain:                         "the URL does not start with https://",
		withPassword:                  "the URL holds a user name or password",
		withPassword + "/%zz":         "the URL is not well formed",
		"https:///a":                  "the URL names no host",
		h.url + "?to=" + plain:        "the URL redirects to one that does not start with https://",
		h.url + "?to=" + withPassword: "the URL redirects to one that holds a user name or password",
		h.url + "/loop":               "the URL redirects too many times",
		h.url + "/missing":            "the server answered 404 Not Found",
		h.url + "/declared":           "the download is larger than the limit of 64 MB",
		h.url + "/streamed":           "the download is larger than the limit of 64 MB",
		h.url + "/short":              "the server broke off before the end",
	} {
		if _, err := c.Download(t.Context(), target, dir); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", target, err, want)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestUnknownAuthority(t *testing.T) {
	c, _ := New(Options{Allow: []string{"127.0.0.1"}})
	if _, err := c.Download(t.Context(), newHost(t, hello).url, t.TempDir()); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
}

func TestDeadlineEndsAStalledBody(t *testing.T) {
	h := newHost(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		panic(http.ErrAbortHandler) // returning would complete the body, which the client may still read
	})
	c := h.client(t, "127.0.0.1")
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := c.Download(ctx, h.url, t.TempDir()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyDocumentsAreInflated(t *testing.T) {
	text := strings.Repeat("a", 1000)
	var served bytes.Buffer
	compressor := gzip.NewWriter(&served)
	_, _ = io.WriteString(compressor, text)
	compressor.Close()
	h := newHost(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Type", "text/plain")
		_, _ = w.Write(served.Bytes())
	})
	c := h.client(t, "127.0.0.0/8")

	file, err := c.Download(t.Context(), h.url, t.TempDir())
	want := File{file.Path, int64(served.Len()), fmt.Sprintf("%x", sha256.Sum256(served.Bytes())), "text/plain"}
	if stored, _ := os.ReadFile(file.Path); err != nil || file != want || !bytes.Equal(stored, served.Bytes()) {
		t.Errorf("got %+v, %v; want %+v", file, err, want)
	}
	if got, err := c.Document(t.Context(), h.url, "*/*", 1000); err != nil || string(got.Body) != text {
		t.Errorf("got %.20q, %v", got, err)
	}
	if _, err := c.Document(t.Context(), h.url, "*/*", 999); !errors.Is(err, ErrTooLarge) {
		t.Errorf("past the limit: got %v", err)
	}
}
