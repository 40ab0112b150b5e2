package config_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/internal/server/config"
)

func TestChanges(t *testing.T) {
	t.Chdir(t.TempDir())
	const endpoint = "endpoints: [{name: shop, path: /mcp, auth: none, upstream: {url: 'http://api'}, catalog: %s}]"
	tool := func(name string) string { return "  - {name: " + name + ", description: Does., route: GET /}\n" }
	write(t, "shop.yaml", shop)
	write(t, "f", fmt.Sprintf(endpoint, "shop.yaml"))
	first, err := config.Load("f")
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		changes := make(chan string, 10)
		go func() {
			for next, err := range first.Changes(t.Context(), time.Second) {
				if err != nil {
					changes <- strings.Fields(err.Error())[0]
				} else {
					changes <- fmt.Sprint(len(next.Endpoints[0].Sources[0].Catalog.Tools), " tools")
				}
			}
		}()
		time.Sleep(time.Second / 2)
		expect := func(what string, want ...string) {
			t.Helper()
			time.Sleep(10 * time.Second)
			var got []string
			for len(changes) > 0 {
				got = append(got, <-changes)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s: got %q, want %q", what, got, want)
			}
		}

		write(t, "shop.yaml", shop)
		expect("saved unchanged")
		write(t, "shop.yaml", shop+tool("a"))
		time.Sleep(time.Second)
		write(t, "shop.yaml", shop+tool("a")+tool("b"))
		expect("written slowly", "3 tools")
		write(t, "f", fmt.Sprintf(endpoint, "later.yaml"))
		expect("a missing catalog", "f:1:")
		write(t, "later.yaml", shop)
		expect("the catalog is created", "1 tools")
		_ = os.Remove("f")
		expect("a missing config", "open")
		write(t, "f", fmt.Sprintf(endpoint, "shop.yaml"))
		expect("the config is restored", "3 tools")
	})
}

func TestHoldBack(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "shop.yaml", shop)
	load := func(endpoints string) *config.Config {
		write(t, "f", "endpoints: ["+endpoints+"]")
		c, err := config.Load("f")
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	const identify = "{identify: {path: /me, actor: {id: id}}}"
	endpoint := func(name, path, host, secret, auth string) string {
		return fmt.Sprintf("{name: %s, path: %s, catalog: shop.yaml, upstream: {url: 'http://%s', headers: {X-Secret: %s}}, auth: %s},", name, path, host, secret, auth)
	}
	const sources = "{name: shop, path: %s, auth: none, sources: [{name: a, catalog: shop.yaml, upstream: {url: 'http://new', headers: {X-Secret: b}}}]}"
	for name, c := range map[string]struct{ before, next, want string }{
		"a new secret":          {"none", endpoint("shop", "/mcp", "old", "b", "none"), "shop: /mcp old b"},
		"sources":               {"none", fmt.Sprintf(sources, "/mcp"), "shop: /mcp new b"},
		"sources, and a path":   {"none", fmt.Sprintf(sources, "/moved"), "shop: /mcp new b, held"},
		"a new upstream":        {"none", endpoint("shop", "/mcp", "new", "b", "none"), "shop: /mcp old a, held"},
		"with the same auth":    {identify, endpoint("shop", "/mcp", "new", "b", identify), "shop: /mcp old a, held"},
		"with callers' keys":    {"none", endpoint("shop", "/mcp", "new", "b", identify), "shop: not served"},
		"with a new name":       {"none", endpoint("store", "/mcp", "new", "b", "none"), "store: not served"},
		"a new path":            {"none", endpoint("shop", "/moved", "old", "b", identify), "shop: /mcp old b, held"},
		"its old path is taken": {"none", endpoint("shop", "/moved", "old", "a", "none") + endpoint("store", "/mcp", "old", "b", "none"), "shop: not served; store: /mcp old b"},
	} {
		serving := load(endpoint("shop", "/mcp", "old", "a", c.before)).Endpoints
		possible, holds := load(c.next).HoldBack(serving, func(e config.Endpoint) error {
			if e.Path != "/mcp" || e.ShortForm && e.Sources[0].Upstream.URL.Host != "old" {
				return errors.New("lacking")
			}
			return nil
		})
		var got []string
		for _, e := range possible.Endpoints {
			text := fmt.Sprint(e.Path, " ", e.Sources[0].Upstream.URL.Host, " ", e.Sources[0].Upstream.Headers["X-Secret"])
			if hold, held := holds[e.Name]; hold.Served {
				text += ", held"
			} else if held {
				text = "not served"
			}
			got = append(got, e.Name+": "+text)
		}
		if got := strings.Join(got, "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
