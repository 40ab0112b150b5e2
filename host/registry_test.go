package host

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mcpgate/host/registry"
	"mcpgate/internal/connect"
	"mcpgate/internal/serverjson/registrytest"
)

func TestRegistryTakesVerifiedTenants(t *testing.T) {
	t.Parallel()
	double, adminKey := registrytest.New(t), strings.Repeat("operator", 4)
	h := start(t, Options{AdminKey: adminKey, Registry: registry.Settings{URL: double.URL + "/", Key: strings.Repeat("0f", 32)}})
	alice, bob := signUp(t, h), signUp(t, h)
	id := func(c client) string { return c.call("host.whoami", `{}`).text("tenant") }
	verify := func(tenant, name string) answer {
		return anonymous(t, h).withKey(adminKey).call("admin.tenant_verify_namespace", fmt.Sprintf(`{"tenant":%q,"domain_namespace":%q}`, tenant, name))
	}
	served := func(tenant string, status int) answer {
		return payer{client: alice}.page(httptest.NewRequest("GET", "/.well-known/mcp/"+tenant+"/server.json", nil), status)
	}
	var own connect.Manifest
	_ = own.CompleteForHost("https://host.example/mcp", "1.0.0", "")
	if text, _ := own.JSON(); double.Publish(text) != nil {
		t.Fatal("the host's own entry was refused")
	}

	alice.call("host.registry_publish", `{}`).fails("namespace_unverified")
	alice.call("admin.tenant_verify_namespace", `{"tenant":"t_a","domain_namespace":"com.example"}`).fails("forbidden")
	verify("t_nobody", "com.example").fails("tenant_not_found")
	verify(id(alice), "https://example.com").fails("args_invalid")
	verify(id(alice), "example.org").fails("args_invalid").has("give org.example")
	verify(id(alice), "app.example.com/shop").fails("args_invalid").has("give com.example.app")
	verify(id(alice), "io.example.app").ok()
	record := verify(id(alice), " Com.Example/Shop").ok().has(`"domain_namespace":"com.example/shop"`, `"domain":"example.com"`)
	verify(id(bob), "com.example/shop").fails("invalid_params")
	verify(id(bob), "com.example").ok().has("com.example/" + id(bob))
	alice.call("host.registry.publish", `{}`).fails("registry_rejected").has("no MCP public key found", `"registry_status":401`)
	served(id(alice), http.StatusNotFound)

	double.SetTXT("example.com", record.text("dns_record", "txt"))
	alice.call("host.registry.publish", `{"description":"`+strings.Repeat("é", 101)+`"}`).fails("args_invalid")
	alice.call("host.registry.publish", fmt.Sprintf(`{"description":%q}`, alice.header.Get("Authorization"))).fails("args_invalid").has("credential")
	alice.call("host.registry.publish", `{"description":"`+strings.Repeat("é", 100)+`"}`).ok()
	bob.call("host.registry.publish", `{}`).ok()
	last := alice.call("host.registry.publish", `{}`).ok().has(strings.Repeat("é", 100), "Bearer {api_key}")
	if got := served(id(alice), http.StatusOK); strings.TrimSpace(string(got.value)) != last.json("server_json") {
		t.Errorf("served %s, and published %s", got.value, last.json("server_json"))
	}
	if codes := atOnce(10, func(int) answer { return bob.call("host.registry.publish", `{}`) }); codes["rate_limited"] != 1 || codes[""] != 9 {
		t.Errorf("publishing at once gave %v", codes)
	}

	served("%00%ff", http.StatusNotFound)
	bobs := id(bob)
	execute(t, h, `UPDATE tenants SET disabled = TRUE WHERE id = '`+bobs+`'`)
	served(bobs, http.StatusNotFound)
	verify(id(alice), "").ok()
	served(id(alice), http.StatusNotFound)
	alice.call("host.registry.publish", `{}`).fails("namespace_unverified")
}

func TestRegistryIsOffUntilItIsNamed(t *testing.T) {
	t.Parallel()
	signUp(t, start(t, Options{})).call("host.registry.publish", `{}`).fails("registry_disabled")
	for want, settings := range map[string]registry.Settings{
		"MCPHOST_REGISTRY_URL must": {Key: strings.Repeat("0f", 32)}, "MCPGATE_HOST_REGISTRY_KEY must": {URL: "https://registry.example", Key: "0f"},
	} {
		if _, err := registry.Part(registry.Options{Registry: settings, PublicURL: "https://host.example"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
