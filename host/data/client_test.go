package data_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/data"
	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/host/runner"
	"mcpgate/internal/testkit"
)

// A client calls the tools as one tenant.
type client struct {
	testing.TB
	db      *database.DB
	service *data.Service
	tools   []*api.Tool
	caller  *api.Caller
}

func newClient(t *testing.T, runner runner.Service) client {
	t.Parallel()
	db := databasetest.Open(t)
	service := data.New(db, runner)
	return client{t, db, service, service.Part().Tools, databasetest.NewTenant(t, db)}
}

func (c client) otherTenant() client {
	c.caller = databasetest.NewTenant(c.TB, c.db)
	return c
}

func (c client) draft() (client, *data.Draft) {
	draft := c.service.Draft()
	c.tools = draft.Tools()
	return c, draft
}

func (c client) try(name, arguments string) (string, error) {
	i := slices.IndexFunc(c.tools, func(tool *api.Tool) bool { return tool.Name == "host."+name })
	result, err := c.tools[i].Call(c.Context(), c.caller, jsontext.Value(arguments))
	return string(result), err
}

func (c client) call(name, arguments string) string {
	c.Helper()
	result, err := c.try(name, arguments)
	if err != nil {
		c.Fatalf("%s %.200s: %v (%v)", name, arguments, err, fault.From(err).Cause)
	}
	return result
}

func (c client) want(name, arguments, want string) {
	c.Helper()
	if got := c.call(name, arguments); got != want {
		c.Errorf("%s %.200s\n got %.500s\nwant %.500s", name, arguments, got, want)
	}
}

func (c client) refused(name, arguments string, code fault.Code, detail ...string) {
	c.Helper()
	result, err := c.try(name, arguments)
	if !fault.Is(err, code) {
		c.Fatalf("%s %.200s gave %.200s, %v; want %s", name, arguments, result, err, code)
	}
	testkit.Contains(c.TB, err.Error(), detail...)
}

func (c client) wantUsed(quota plan.Quota, want int64) {
	c.Helper()
	uses, err := c.service.Usage(c.Context(), c.caller.Tenant)
	if !slices.Contains(uses, plan.Use{Quota: quota, Used: want}) {
		c.Errorf("usage is %v, %v; want %s at %d", uses, err, quota, want)
	}
}

// wantNothingStored checks every table, since a row in any would keep the tenant from expiring.
func (c client) wantNothingStored() {
	c.Helper()
	for _, table := range []string{"state", "state_totals", "tenant_tables", "table_batches", "table_keys"} {
		var rows int
		if _, err := c.db.Get(c.Context(), &rows, `SELECT count(*) FROM `+table); rows != 0 || err != nil {
			c.Errorf("%s has %d rows, %v", table, rows, err)
		}
	}
}

// race makes 30 calls at once, and returns how many succeeded. Each has its number for %d.
func (c client) race(name, arguments string, refusal fault.Code) (succeeded int) {
	c.Helper()
	results := make(chan error)
	for i := range 30 {
		go func() {
			_, err := c.try(name, fmt.Sprintf(arguments, 10+i))
			results <- err
		}()
	}
	for range 30 {
		if err := <-results; err == nil {
			succeeded++
		} else if !fault.Is(err, refusal) {
			c.Errorf("%s: %v", name, err)
		}
	}
	return succeeded
}
