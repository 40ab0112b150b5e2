// Package databasetest gives a test a database of its own.
package databasetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/plan"
)

// Postgres returns the URL of the server that `make postgres` has started, or else "".
func Postgres() string { return os.Getenv("MCPGATE_TEST_POSTGRES") }

// Location returns that of a new, empty database: on the [Postgres] server if there is one, or else an SQLite file.
func Location(t testing.TB) string {
	t.Helper()
	if Postgres() == "" {
		return filepath.Join(t.TempDir(), "host.db")
	}
	return createDatabase(t, "template1")
}

func createDatabase(t testing.TB, template string) (location string) {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	Administer(t, "CREATE DATABASE "+name+" TEMPLATE "+template)
	t.Cleanup(func() { Administer(t, "DROP DATABASE "+name+" WITH (FORCE)") })
	return postgresLocation(name)
}

func postgresLocation(name string) string {
	location, _ := url.Parse(Postgres()) // a connection to it has been made
	location.Path = "/" + name
	return location.String()
}

// Administer runs a statement on the [Postgres] server.
func Administer(t testing.TB, statement string) {
	t.Helper()
	if err := administer(statement); err != nil {
		t.Fatal(err)
	}
}

func administer(statement string) error {
	ctx := context.Background() // a test's own has ended by its cleanup
	conn, err := pgx.Connect(ctx, Postgres())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

func migrate(location string) error {
	db, err := database.Open(context.Background(), location)
	if err != nil {
		return err
	}
	return db.Close()
}

// migratedTemplate is the name of a PostgreSQL database to copy. It lasts as long as the server.
var migratedTemplate = sync.OnceValues(func() (string, error) {
	name := "template_" + strings.ToLower(rand.Text())
	if err := administer("CREATE DATABASE " + name); err != nil {
		return "", err
	}
	return name, migrate(postgresLocation(name))
})

// migrated is an SQLite file's bytes. To copy them is quicker than to migrate.
var migrated = sync.OnceValues(func() ([]byte, error) {
	folder, err := os.MkdirTemp("", "databasetest")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	file := filepath.Join(folder, "host.db")
	if err := migrate(file); err != nil {
		return nil, err
	}
	return os.ReadFile(file)
})

// Migrated is [Location] for a test that is not about migrating.
func Migrated(t testing.TB) string {
	t.Helper()
	if Postgres() != "" {
		template, err := migratedTemplate()
		if err != nil {
			t.Fatal(err)
		}
		return createDatabase(t, template)
	}
	location := Location(t)
	template, err := migrated()
	if err := cmp.Or(err, os.WriteFile(location, template, 0o600)); err != nil {
		t.Fatal(err)
	}
	return location
}

// Open returns a new, migrated database, which is closed when the test ends.
func Open(t testing.TB) *database.DB {
	t.Helper()
	return OpenAt(t, Migrated(t))
}

// OpenAt opens a database until the test ends.
func OpenAt(t testing.TB, location string) *database.DB {
	t.Helper()
	db, err := database.Open(t.Context(), location)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// NewTenant adds a tenant with no keys. Its caller has a free plan of its own, which the test may change.
func NewTenant(t testing.TB, db *database.DB) *api.Caller {
	t.Helper()
	id := "t_" + strings.ToLower(rand.Text()[:8])
	err := db.Write(t.Context(), id, func(tx database.Session) error {
		_, err := tx.Exec(t.Context(), `INSERT INTO tenants (id) VALUES ($1)`, id)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return &api.Caller{Tenant: id, Plan: plan.Free()}
}
