package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/internal/testkit/fake"
)

// endpointConfig identifies callers as the built-in endpoint does. Its sources follow.
const endpointConfig = `endpoints:
  - name: kenwea
    path: /mcp/v1
    auth:
      identify:
        url: http://%s%s
        actor: {id: data.actor.id, type: data.actor.type, operatorId: data.actor.operatorId, agentId: data.actor.agentId}
        policy: {canBid: data.policy.canBid, canPublish: data.policy.canPublish, allowDynamicPricing: data.policy.allowDynamicPricing}
    sources:
      - {name: market, prefix: "", forwardKey: true, %s}
`

func (b *testbed) writeConfig(in *instance, source string) (flag string, _ error) {
	file := filepath.Join(b.dir, in.name+".config.yaml")
	return "--config=" + file, os.WriteFile(file, fmt.Appendf(nil, endpointConfig, b.upstream, fake.IdentifyPath, source), 0o600)
}

// withoutDeduplication is Kenwea's catalog for an API that ignores Idempotency-Key, so that its writes take the relay.
func withoutDeduplication(b *testbed, in *instance) (string, error) {
	const line = "\ndeduplicates: true"
	text, err := catalogfile.BuiltinSource("kenwea")
	if err != nil || !bytes.Contains(text, []byte(line)) {
		return "", fmt.Errorf("the built-in catalog lacks the line %q", line)
	}
	file := filepath.Join(b.dir, in.name+".catalog.yaml")
	if err := os.WriteFile(file, bytes.Replace(text, []byte(line), []byte("\ndeduplicates: false"), 1), 0o600); err != nil {
		return "", err
	}
	return b.writeConfig(in, fmt.Sprintf(`catalog: %q, upstream: {url: "http://%s"}`, file, b.upstream))
}

const (
	statelessPath = "/mcp/stateless"
	sessionPath   = "/mcp/session"
)

// withSource is the upstream's MCP server at path, in place of its REST routes.
func withSource(path string) endpoints {
	return func(b *testbed, in *instance) (string, error) {
		return b.writeConfig(in, fmt.Sprintf(`mcp: {url: "http://%s%s"}`, b.upstream, path))
	}
}

// serveMCP is the search route as an MCP server that does as little as it can. At
// statelessPath it speaks 2026-07-28, and at sessionPath 2025-11-25 with sessions.
func serveMCP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params struct {
			Arguments struct {
				Size int `json:"q,string"`
			} `json:"arguments"`
		} `json:"params"`
	}
	if err := json.UnmarshalRead(r.Body, &request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	stateless := r.URL.Path == statelessPath
	respond := func(members string) {
		open := `,"result":{`
		if stateless {
			open += `"resultType":"complete",`
		}
		writeJSON(w, `{"jsonrpc":"2.0","id":`, string(request.ID), open, members, `}}`)
	}
	const cached = `"ttlMs":3600000,"cacheScope":"public",`
	switch {
	case request.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	case request.Method == "tools/call":
		if authorized(w, r) {
			respond(productsResult(request.Params.Arguments.Size))
		}
	case request.Method == "tools/list":
		respond(cached + `"tools":[` + searchDefinition() + `]`)
	case request.Method == "server/discover" && stateless:
		respond(cached + `"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}`)
	case request.Method == "initialize" && !stateless:
		w.Header().Set("Mcp-Session-Id", rand.Text())
		respond(`"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"market","version":"1"}`)
	default:
		writeJSON(w, `{"jsonrpc":"2.0","id":`, string(request.ID), `,"error":{"code":-32601,"message":"no such method"}}`)
	}
}

var searchDefinition = sync.OnceValue(func() string {
	i := slices.IndexFunc(kenwea().Tools, func(t *catalog.Tool) bool { return t.Name == search })
	return string(kenwea().Tools[i].Definition(false, false))
})

var renderedResults sync.Map // by size

// productsResult has products as text and as structured content, so that the client
// gets the same reply as from the REST route.
func productsResult(size int) string {
	if known, ok := renderedResults.Load(size); ok {
		return known.(string)
	}
	members := fmt.Sprintf(`"content":[{"type":"text","text":%q}],"structuredContent":%[1]s`, products(size))
	renderedResults.Store(size, members)
	return members
}
