package gate_test

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/identity"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

func TestAQuotedRefusalKeepsItsFields(t *testing.T) {
	t.Parallel()
	log, platform := slog.New(slog.DiscardHandler), fake.NewInMemoryUpstream(0)
	platform.Identify("in-an-outage", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "60")
		fake.JSON(503, `{"error":"storage","detail":"down","requestId":"theirs","incident": {"id": "i1"}}`)(w, r)
	})
	platform.Identify("a-wrong-key", fake.JSON(401, `{"error":"bearer_invalid","help_url":"https://help.example"}`))
	platform.Identify("an-echoed-key", fake.JSON(401, `{"error":"bearer_invalid","key":"an-echoed-key"}`))
	_, endpoint := gatetest.Endpoints(t, redistest.Start(t), gatetest.HighLimits())
	route := identity.Route{URL: "http://platform.invalid" + fake.IdentifyPath, Defaults: upstream.NewDefaults(nil, "", "test"), QuoteRefusals: true}
	endpoint.Auth = identity.NewIdentifier(route, platform, endpoint.Store.(identity.KeyStore), identity.NewMetrics(nil).Endpoint("open"), log)
	s := shop{t, gate.New(gate.Options{Version: "test", Log: log})}
	s.gate.Serve(endpoint)

	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"shop.search"}}`
	for key, want := range map[string]string{
		"in-an-outage":  `\"retryAfterSeconds\":60,\"incident\":{\"id\":\"i1\"}}`,
		"a-wrong-key":   `,"help_url":"https://help.example"}}}`,
		"an-echoed-key": `"error":"bearer_invalid"`,
	} {
		body := s.post("/open", call, bearer(key)).reply.Body
		testkit.Contains(t, string(body), want)
		if !jsontext.Value(body).IsValid() || strings.Contains(string(body), key) || strings.Contains(string(body), "theirs") {
			t.Errorf("%s gave %s", key, body)
		}
	}
}
