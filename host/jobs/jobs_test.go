package jobs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/internal/testkit"
)

type greeting struct{ Name string }

func (greeting) Kind() string { return "greeting" }

func startQueue(t testing.TB, db *database.DB, log io.Writer, work func(context.Context, *river.Job[greeting]) error) *Queue {
	queue, err := New(db, 1, slog.New(slog.NewTextHandler(log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	Handle(queue, 0, work)
	stop, err := queue.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return queue
}

// add makes a job in a transaction that ends with an outcome.
func add(t testing.TB, db *database.DB, queue *Queue, name string, outcome error) error {
	return db.Write(t.Context(), "test", func(tx database.Session) error {
		return errors.Join(queue.Add(t.Context(), tx, greeting{name}), outcome)
	})
}

func TestAJobIsPartOfItsTransaction(t *testing.T) {
	t.Parallel()
	db, done := databasetest.Open(t), make(chan string, 2)
	queue := startQueue(t, db, t.Output(), func(_ context.Context, job *river.Job[greeting]) error {
		done <- job.Args.Name
		return nil
	})
	if add(t, db, queue, "undone", errors.New("a later step failed")) == nil || add(t, db, queue, "kept", nil) != nil {
		t.Fatal("the wrong write failed")
	}
	var stored int
	if _, err := db.Get(t.Context(), &stored, `SELECT count(*) FROM river_job`); stored != 1 || <-done != "kept" {
		t.Errorf("%d jobs were stored (%v)", stored, err)
	}
}

func TestAJobStartsWithoutAPoll(t *testing.T) {
	defer func(usual time.Duration) { pollInterval = usual }(pollInterval)
	pollInterval = time.Hour
	db := databasetest.Open(t)
	var done atomic.Int64
	queue := startQueue(t, db, t.Output(), func(context.Context, *river.Job[greeting]) error {
		done.Add(1)
		return nil
	})
	for i := range int64(5) {
		if err := add(t, db, queue, "", nil); err != nil {
			t.Fatal(err)
		}
		testkit.Eventually(t, "the job is done", func() bool { return done.Load() > i })
	}
}

func TestFailuresAreLoggedOnceAMinute(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	failing := worker[greeting]{
		log:  slog.New(quietLog{slog.NewTextHandler(&log, nil), new(sync.Map)}),
		work: func(context.Context, *river.Job[greeting]) error { return errors.New("the cause") },
	}
	for _, kind := range []string{"one", "one", "other", "one"} {
		_ = failing.Work(t.Context(), &river.Job[greeting]{JobRow: &rivertype.JobRow{Kind: kind}})
	}
	if strings.Count(log.String(), "the cause") != 2 {
		t.Errorf("the log is %s", &log)
	}
}
