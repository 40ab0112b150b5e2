package host

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/mcpcore"
)

// start returns a host on a new database, or on that of o as a further replica.
func start(t testing.TB, o Options) *Host {
	t.Helper()
	if o.Database == "" {
		o.Database = databasetest.Migrated(t)
	}
	o.SecretKeys, o.PublicURL = strings.Repeat("ab", 32), "https://host.example/"
	o.Log = cmp.Or(o.Log, slog.New(slog.NewTextHandler(t.Output(), nil)))
	h, err := New(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = h.Close() })
	return h
}

// A client sends what the gate would.
type client struct {
	t      *testing.T
	host   *Host
	header http.Header
}

func anonymous(t *testing.T, h *Host) client {
	return client{t, h, http.Header{"X-Request-Id": {"r1"}, "X-Mcpgate-Address": {"192.0.2.1"}}}
}

// signUp returns the client of a new tenant.
func signUp(t *testing.T, h *Host) client {
	t.Helper()
	c := anonymous(t, h)
	return c.withKey(c.call("signup", `{"name":"test"}`).ok().text("key"))
}

func (c client) with(name, value string) client {
	c.header = maps.Clone(c.header)
	c.header.Set(name, value)
	return c
}

func (c client) withKey(key string) client { return c.with("Authorization", "Bearer "+key) }

func (c client) send(method, path, body string) *httptest.ResponseRecorder {
	ctx, cancel := context.WithCancel(c.t.Context()) // as a server does
	defer cancel()
	request, response := httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header = c.header
	c.host.Handler().ServeHTTP(response, request)
	return response
}

func (c client) rpc(method, params string) jsontext.Value {
	return c.send("POST", "/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)).Body.Bytes()
}

func (c client) list() jsontext.Value {
	return mcpcore.Select(c.rpc("tools/list", "{}"), []string{"result", "tools"})
}

func (c client) identify() (int, answer) {
	response := c.send("GET", "/identify", "")
	return response.Code, answer{t: c.t, value: response.Body.Bytes()}
}

// An answer is a tool's result or its error.
type answer struct {
	t           *testing.T
	value, meta jsontext.Value
	failed      bool
}

func (c client) call(name, arguments string) answer {
	reply := c.rpc("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, arguments))
	result := mcpcore.Select(reply, []string{"result"})
	for block := range mcpcore.Items(mcpcore.Select(result, []string{"content"})) {
		text := mcpcore.SelectText(block, []string{"text"})
		return answer{c.t, []byte(text), mcpcore.Select(result, []string{"_meta"}), mcpcore.Select(result, []string{"isError"}) != nil}
	}
	return answer{t: c.t, value: reply, failed: true}
}

func (a answer) json(path ...string) string { return string(mcpcore.Select(a.value, path)) }
func (a answer) text(path ...string) string { return mcpcore.SelectText(a.value, path) }

func (a answer) ok() answer {
	if a.t.Helper(); a.failed {
		a.t.Fatalf("the call failed: %s", a.value)
	}
	return a
}

func (a answer) fails(code string) answer {
	if a.t.Helper(); a.text("error") != code {
		a.t.Fatalf("got %s, want %s", a.value, code)
	}
	return a
}

// has checks for pieces of the answer's JSON.
func (a answer) has(pieces ...string) answer {
	a.t.Helper()
	for _, piece := range pieces {
		if !strings.Contains(string(a.value), piece) {
			a.t.Errorf("%s lacks %s", a.value, piece)
		}
	}
	return a
}

func execute(t *testing.T, h *Host, statement string) {
	t.Helper()
	err := h.DB.Write(t.Context(), "test", func(tx database.Session) error {
		_, err := tx.Exec(t.Context(), statement)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// runChore does a chore as if it were some other time.
func runChore(t *testing.T, h *Host, name string, now time.Time) {
	t.Helper()
	if err := findChore(t, h, name).Run(t.Context(), now); err != nil {
		t.Fatal(err)
	}
}

func findChore(t *testing.T, h *Host, name string) api.Chore {
	t.Helper()
	for _, part := range h.parts.All {
		for _, chore := range part.Chores {
			if chore.Name == name {
				return chore
			}
		}
	}
	t.Fatalf("there is no chore %q", name)
	return api.Chore{}
}

func wantTenants(t *testing.T, h *Host, want int64) {
	t.Helper()
	if got, err := h.Tenants.Count(t.Context()); got != want {
		t.Fatalf("there are %d tenants, want %d (%v)", got, want, err)
	}
}
