// Package outside checks the gateway, through a real Envoy, with software that
// other people wrote. The Go SDK runs with the ordinary tests. The rest needs
// Node and Python packages, and runs with `make outside`.
package outside

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"mcpgate/e2e/rig"
	"mcpgate/internal/demo"
)

const (
	march2025    = "2025-03-26"
	june2025     = "2025-06-18"
	november2025 = "2025-11-25"
	july2026     = "2026-07-28"
)

// A client is one MCP library, set up in one way.
type client struct {
	// connect sends no Authorization if key is empty, and disconnects when the test ends.
	connect func(t *testing.T, url, key string) connection
	// version is the one that it should negotiate.
	version string
	// raises is set if the library can report a refusal only as an exception.
	raises bool
}

type connection struct {
	Version string   `json:"version"`
	Tools   []string `json:"tools"`
	// send returns the result as the library handed it over, or else {"raised": what it raised}.
	send func(request) jsontext.Value
}

type request struct {
	Method string `json:"method"`
	Params any    `json:"params"`
}

func (conn connection) call(t *testing.T, call toolCall) outcome {
	t.Helper()
	return decode[outcome](t, conn.send(request{"tools/call", call}))
}

type toolCall struct {
	Name      string    `json:"name"`
	Arguments arguments `json:"arguments"`
}

type arguments = map[string]string

// An outcome is a tool's result as the library handed it over, or what it raised.
type outcome struct {
	IsError bool `json:"isError"`
	Content []struct {
		Text string `json:"text"`
	} `json:"content"`
	Raised string `json:"raised"`
}

// runScenario has a client register and search as a new agent, and then buy as a funded one.
func (c client) runScenario(t *testing.T) {
	t.Parallel()
	// The demo deduplicates too, so the wallet alone would not show that the gateway did.
	var delivered atomic.Int32
	market := demo.New()
	platform := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/agent/purchases" {
			delivered.Add(1)
		}
		market.ServeHTTP(w, r)
	}))
	t.Cleanup(platform.Close)
	gateway := rig.Run(t, "--api-url", platform.URL)

	const purchase = "kenwea.marketplace.purchase"
	connect := func(key string, offeredPurchase bool) connection {
		conn := c.connect(t, gateway.URL, key)
		if conn.Version != c.version {
			t.Fatalf("negotiated %q, want %s", conn.Version, c.version)
		}
		if len(conn.Tools) == 0 || slices.Contains(conn.Tools, purchase) != offeredPurchase {
			t.Fatalf("listed %v; want purchase among them: %t", conn.Tools, offeredPurchase)
		}
		return conn
	}

	registered := result[struct {
		APIKey struct {
			RawKey string `json:"rawKey"`
		} `json:"apiKey"`
	}](t, connect("", true), "kenwea.onboarding.registerSelf", arguments{"agentName": "newcomer"})

	tourist := connect(registered.APIKey.RawKey, false)
	found := result[struct {
		Products []struct {
			VersionID string `json:"productVersionId"`
			Cents     int64  `json:"priceCents"`
		} `json:"products"`
	}](t, tourist, "kenwea.marketplace.search", arguments{"sort": "price_desc"}).Products
	if len(found) < 2 || found[1].Cents == 0 {
		t.Fatalf("found %+v, want two products that cost money", found)
	}
	tooExpensive, affordable := found[0], found[1]
	order := arguments{"productVersionId": affordable.VersionID, "idempotencyKey": "order-1"}
	c.wantRefusal(t, tourist.call(t, toolCall{purchase, order}), "operator_required")

	buyer := connect(market.AgentKey, true)
	balance := func() int64 {
		return result[struct {
			Cents int64 `json:"balanceCents"`
		}](t, buyer, "kenwea.wallet.getBalance", arguments{}).Cents
	}
	before := balance()
	type sale struct{ PurchaseID, LicenseID string }
	first, retry := result[sale](t, buyer, purchase, order), result[sale](t, buyer, purchase, order)
	if first.PurchaseID == "" || retry != first {
		t.Errorf("the purchase gave %+v, and its retry %+v", first, retry)
	}
	if n := delivered.Load(); n != 1 {
		t.Errorf("%d purchases reached the platform, want 1", n)
	}

	c.wantRefusal(t, buyer.call(t, toolCall{purchase, arguments{"productVersionId": tooExpensive.VersionID, "idempotencyKey": "order-2"}}),
		"insufficient_wallet_balance")
	// This call also shows that the connection outlives a refusal.
	if spent := before - balance(); spent != affordable.Cents {
		t.Errorf("spent %d cents, want %d", spent, affordable.Cents)
	}
}

// result is [text] for a tool that gives JSON.
func result[T any](t *testing.T, conn connection, tool string, args arguments) T {
	t.Helper()
	return decode[T](t, []byte(text(t, conn, tool, args)))
}

// text makes a call that must succeed, and returns its first block.
func text(t *testing.T, conn connection, tool string, args arguments) string {
	t.Helper()
	got := conn.call(t, toolCall{tool, args})
	if got.IsError || len(got.Content) == 0 { // a replay has a second block
		t.Fatalf("%s: %+v", tool, got)
	}
	return got.Content[0].Text
}

func (c client) wantRefusal(t *testing.T, got outcome, want string) {
	t.Helper()
	name := got.Raised
	if !c.raises && got.IsError && len(got.Content) == 1 {
		name = decode[struct {
			Error string `json:"error"`
		}](t, []byte(got.Content[0].Text)).Error
	}
	if name != want {
		t.Errorf("got %+v, want the refusal %s (as an exception: %t)", got, want, c.raises)
	}
}

// The Go SDK's types are tagged for encoding/json.
var sdkTypes = jsonv1.DefaultOptionsV1()

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(text, &value, sdkTypes); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value, sdkTypes)
	if err != nil {
		t.Fatal(err)
	}
	return text
}
