package database_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
)

func TestAwaitWakesOnAnotherReplica(t *testing.T) {
	location := databasetest.Migrated(t)
	waiter := databasetest.OpenAt(t, location)
	writer := waiter
	if database.IsPostgres(location) {
		writer = databasetest.OpenAt(t, location)
	}
	database.NeverRecheck(t)
	for _, id := range []string{"a", "b"} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var found bool
		var write sync.Once
		err := waiter.Await(ctx, "tenants", time.Hour, func() (_ bool, err error) {
			found, err = waiter.Get(t.Context(), new(int), `SELECT 1 FROM tenants WHERE id = $1`, id)
			write.Do(func() {
				err = writer.WriteAll(t.Context(), []string{id, "other", id}, func(tx database.Session) error {
					tx.Notify("tenants")
					_, err := tx.Exec(t.Context(), `INSERT INTO tenants (id) VALUES ($1)`, id)
					return err
				})
			})
			return found, err
		})
		if err != nil || !found {
			t.Fatal(found, err)
		}
	}
}
