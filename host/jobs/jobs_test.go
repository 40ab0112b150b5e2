package jobs

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/riverqueue/river"

	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
)

type greeting struct{ Name string }

func (greeting) Kind() string { return "greeting" }

func TestAJobIsPartOfItsTransaction(t *testing.T) {
	db := databasetest.Open(t)
	queue, err := New(db, slog.New(slog.NewTextHandler(t.Output(), nil)))
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan string, 2)
	Handle(queue, 0, func(_ context.Context, job *river.Job[greeting]) error {
		done <- job.Args.Name
		return nil
	})
	stop, err := queue.Start()
	if err != nil {
		t.Fatal(err)
	}
	add := func(name string, outcome error) {
		err := db.Write(t.Context(), "test", func(tx database.Session) error {
			return errors.Join(queue.Add(t.Context(), tx, greeting{name}), outcome)
		})
		if !errors.Is(err, outcome) {
			t.Fatal(err)
		}
	}
	add("undone", errors.New("a later step failed"))
	add("kept", nil)
	first := <-done
	if stop(); first != "kept" || len(done) > 0 {
		t.Errorf("%s was done, and %d more", first, len(done))
	}
}
