package database_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
)

func runAll(t *testing.T, db *database.DB, statements ...string) {
	t.Helper()
	err := db.Write(t.Context(), "test", func(tx database.Session) error {
		for _, statement := range statements {
			if _, err := tx.Exec(t.Context(), statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// A stopAfter is a context that ends once it has been asked often enough, as a crash could at any step.
type stopAfter struct {
	context.Context
	left *int
}

func (c stopAfter) Err() error {
	if *c.left--; *c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestErasingGoesFromTheLeavesUpAndSurvivesInterruption(t *testing.T) {
	t.Parallel()
	db := databasetest.Open(t)
	// These keys do not cascade, so the order must be right.
	runAll(t, db,
		`CREATE TABLE shelves (tenant TEXT REFERENCES tenants, name TEXT, PRIMARY KEY (tenant, name))`,
		`CREATE TABLE books (id BIGINT PRIMARY KEY, shelf TEXT, owner TEXT, lender TEXT REFERENCES tenants ON DELETE SET NULL, FOREIGN KEY (owner, shelf) REFERENCES shelves (tenant, name))`,
		`CREATE INDEX books_shelf ON books (owner, shelf)`,
		`CREATE TABLE leaves (book BIGINT PRIMARY KEY REFERENCES books (id), sequel BIGINT REFERENCES leaves ON DELETE CASCADE, content BYTEA)`,
		`CREATE INDEX leaves_sequel ON leaves (sequel)`,
		`INSERT INTO tenants (id) VALUES ('t_gone'), ('t_kept')`,
		`INSERT INTO shelves VALUES ('t_gone', 'a'), ('t_kept', 'a')`,
		`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1500)
			INSERT INTO books SELECT i, 'a', CASE WHEN i % 5 = 0 THEN 't_kept' ELSE 't_gone' END, 't_gone' FROM n`,
		`INSERT INTO leaves (book) SELECT id FROM books`,
		`INSERT INTO counters VALUES ('t_gone', 'calls', 1, 1), ('t_kept', 'calls of t_gone', 1, 1), ('t_kept', 'calls', 1, 1)`,
	)
	count := func(from string) (n int) {
		if _, err := db.Get(t.Context(), &n, `SELECT count(*) FROM `+from); err != nil {
			t.Fatal(err)
		}
		return n
	}
	sawPart := false
	for steps := 5; db.EraseTenant(stopAfter{t.Context(), new(steps)}, "t_gone") != nil; steps += 10 {
		if count(`tenants`) != 2 || steps > 2000 {
			t.Fatal("the tenant went before its rows, or never")
		}
		left := count(`leaves`)
		sawPart = sawPart || left > 300 && left < 1500
	}
	got := fmt.Sprint(count(`tenants`), count(`shelves`), count(`books WHERE owner = 't_kept' AND lender IS NULL`), count(`leaves`), count(`counters`), sawPart)
	if want := "1 1 300 300 1 true"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestErasingLeavesNoBytesInSQLite(t *testing.T) {
	t.Parallel()
	if databasetest.Postgres() != "" {
		t.Skip("PostgreSQL's files are its own")
	}
	file, random := databasetest.Migrated(t), rand.New(rand.NewPCG(1, 2))
	db := databasetest.OpenAt(t, file)
	runAll(t, db, `INSERT INTO tenants (id) VALUES ('t_also'), ('t_gone'), ('t_kept')`)
	err := db.Write(t.Context(), "test", func(tx database.Session) (err error) {
		for i := 0; i < 4000 && err == nil; i++ { // the two share pages, which split and merge
			tenant := []string{"t_also", "t_gone", "t_kept"}[random.IntN(3)]
			_, err = tx.Exec(t.Context(), `INSERT INTO state VALUES ($1, $2, 0, $3) ON CONFLICT DO UPDATE SET value = excluded.value`,
				tenant, fmt.Append(nil, random.IntN(1000)), bytes.Repeat([]byte(tenant), 1+random.IntN(1<<random.IntN(10))))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	kept := func() (all string) {
		_, err := db.Get(t.Context(), &all, `SELECT (SELECT * FROM pragma_integrity_check) || group_concat(key || value ORDER BY key) FROM state WHERE tenant = 't_kept'`)
		if err != nil {
			t.Fatal(err)
		}
		return all
	}
	before := kept()
	if err := db.EraseTenant(t.Context(), "t_gone"); err != nil || kept() != before {
		t.Fatalf("erasing failed, or damaged what it should keep: %v", err)
	}
	main, _ := os.ReadFile(file)
	wal, _ := os.ReadFile(file + "-wal")
	if stored := slices.Concat(main, wal); bytes.Contains(stored, []byte("t_gone")) || !bytes.Contains(stored, []byte("t_kept")) {
		t.Errorf("the files name the erased tenant %d times", bytes.Count(stored, []byte("t_gone")))
	}
}
