package config_test

import (
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/gate/identity/keyfile"
	"mcpgate/internal/server/config"
)

func TestARevocationAppliesWhileTheConfigIsBroken(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "shop.yaml", shop)
	write(t, "f", "endpoints: [{name: shop, path: /mcp, auth: {keys: keys.yaml}, upstream: {url: 'http://api'}, catalog: shop.yaml}]")
	write(t, "keys.yaml", "")
	first, err := config.Load("f")
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		loaded := make(chan *config.Config, 10)
		go func() {
			for next, err := range first.Changes(t.Context(), time.Second) {
				if err == nil {
					loaded <- next
				}
			}
		}()
		if _, err := keyfile.Create("keys.yaml", "alice", nil, time.Time{}); err != nil {
			t.Fatal(err)
		}
		keys := (<-loaded).Endpoints[0].Auth.Keys.Keys
		write(t, "f", "endpoints: [")
		time.Sleep(10 * time.Second)
		if err := keyfile.Revoke("keys.yaml", "alice"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Second)
		write(t, "keys.yaml", "keys: [")
		time.Sleep(10 * time.Second)
		if got := keys.Entries(); len(got) != 1 || !got[0].Revoked {
			t.Errorf("the keys in service are %+v", got)
		}
	})
}
