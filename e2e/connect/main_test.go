// Package connect tests bridge, doctor, manifest and the snippets of
// docs/connecting.md against real gateways.
package connect

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

const catalog = `
name: shop
instructions: A shop for tests. It sells nothing.
envelope: {result: data, errorCode: error.code}
tools:
  - name: shop.search
    description: Search.
    route: GET /products
    input: {type: object, properties: {region: {type: string, x-mcp-header: Region}, page: {type: integer, x-mcp-header: Page}}}
  - {name: shop.order, description: Order., route: POST /orders, idempotency: required, aliases: [shop.buy], input: {type: object}}
  - {name: shop.note, description: A write that takes no key., route: POST /notes, idempotency: none, input: {type: object}}
`

// config serves the catalog at /mcp/v1 for keys, and at /oauth for tokens that nobody issues.
const config = `
endpoints:
  - name: shop
    path: /mcp/v1
    catalog: shop.yaml
    upstream: {url: "${API}"}
    auth: {identify: {path: /internal/mcp/identify, actor: {id: data.actor.id}}}
    sessions: true
  - name: oauth
    path: /oauth
    catalog: shop.yaml
    upstream: {url: "${API}"}
    auth: {oauth: {issuer: "${API}", resource: "https://gateway.example/oauth"}}
`

func shopConfig(t *testing.T, api *fake.Upstream) string {
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "shop.yaml", catalog)
	return testkit.WriteFile(t, dir, "mcpgate.yaml", strings.ReplaceAll(config, "${API}", api.URL))
}

// run runs mcpgate to its end. Arguments are as for [rig.Command].
func run(t *testing.T, stdin string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	var out, log strings.Builder
	cmd := rig.Command(t, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &log
	if err := cmd.Run(); err != nil {
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			t.Fatal(err)
		}
	}
	return out.String(), log.String(), cmd.ProcessState.ExitCode()
}
