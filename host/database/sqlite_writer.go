package database

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// walBytes is the size at which writes wait for the WAL to be emptied.
var walBytes int64 = 32 << 20

// An sqliteWriter makes writes that arrive together share one commit. The first begins
// a transaction, makes its change, and joins the end of the queue. Those ahead of it make
// theirs, each in a savepoint, and then it commits for all. A lone write waits for nobody.
type sqliteWriter struct {
	file string
	pool *sqlx.DB
	// jobs is River's one connection, which writes on its own.
	jobs *sqlx.DB
	// mustEmptyWAL stays set until a checkpoint has succeeded.
	mustEmptyWAL atomic.Bool

	// turn guards the rest.
	turn turn
	// conn and its statements are nil until the first write, and after a failure.
	conn       *sqlx.Conn
	statements *prepared
	// tx is conn's latest transaction.
	tx *sql.Tx
	// syncs says whether conn's commits wait for the disk.
	syncs bool
	open  *batch
	// nextCheckpoint spares writes a second wait for a long reader, such as a backup.
	nextCheckpoint time.Time
}

// A batch is the changes of one transaction.
type batch struct {
	done    chan struct{}
	failure error
	// mayBeKept is set if the commit failed, and may yet be found on the disk.
	mayBeKept bool
}

func (w *sqliteWriter) write(ctx context.Context, _ []string, sync bool, change func(Session) error) error {
	b, err := w.add(ctx, sync, change)
	if b == nil {
		return err
	}
	// A refusal waits too, since it may rest on what others have changed.
	<-b.done
	switch {
	case b.failure == nil:
		return err
	case b.mayBeKept && err == nil:
		return unknownOutcome(b.failure)
	default:
		return storageFault(b.failure)
	}
}

// add makes a change in the open batch, or in a new one. Its deferred steps also run if change panics.
func (w *sqliteWriter) add(ctx context.Context, sync bool, change func(Session) error) (_ *batch, err error) {
	if err := w.turn.take(ctx); err != nil {
		return nil, err
	}
	if w.open != nil && sync && !w.syncs { // SQLite cannot change that within a transaction
		w.commit()
	}
	if w.open == nil {
		if err := w.begin(sync); err != nil {
			w.disconnect()
			w.turn.release()
			return nil, storageFault(err)
		}
		w.open = &batch{done: make(chan struct{})}
		defer w.finish(w.open)
	}
	defer w.turn.release()
	b := w.open
	if w.step("SAVEPOINT change"); w.open == nil {
		return b, nil
	}
	kept := false
	defer func() {
		if !kept {
			w.step("ROLLBACK TO change") // which fails if SQLite has ended the transaction, as for a full disk
		}
		w.step("RELEASE change")
		if b.failure != nil && err != nil {
			b.failure = errors.Join(errors.Unwrap(err), b.failure)
		}
	}()
	err = runChange(w.statements, w.tx, change)
	kept = err == nil
	return b, err
}

func (w *sqliteWriter) begin(sync bool) (err error) {
	fresh := w.conn == nil
	if fresh {
		conn, err := w.pool.Connx(context.Background())
		if err != nil {
			return err
		}
		w.conn, w.statements = conn, &prepared{on: conn}
	}
	if fresh || sync != w.syncs {
		pragma := "PRAGMA synchronous = FULL" // not kept prepared, since SQLite applies it as it prepares
		if !sync {
			pragma = "PRAGMA synchronous = NORMAL"
		}
		if _, err := w.conn.ExecContext(context.Background(), pragma); err != nil {
			return err
		}
		w.syncs = sync
	}
	w.yieldToJobs()
	w.tx, err = w.conn.BeginTx(context.Background(), nil)
	return err
}

// yieldToJobs lets River finish a statement. SQLite's lock has no queue, so batches that follow without a pause would starve it.
func (w *sqliteWriter) yieldToJobs() {
	for since := time.Now(); w.jobs.Stats().InUse > 0 && time.Since(since) < 20*time.Millisecond; {
		time.Sleep(100 * time.Microsecond)
	}
}

// step runs a statement of the open batch, unless that has failed.
func (w *sqliteWriter) step(statement string) {
	if w.open == nil {
		return
	}
	if err := control(w.statements, statement); err != nil {
		w.fail(err)
	}
}

// fail ends the open batch.
func (w *sqliteWriter) fail(err error) {
	w.open.failure, w.open = err, nil
	w.disconnect()
}

// disconnect follows any failure. A new connection has no transaction, and notices a file that can be written again.
func (w *sqliteWriter) disconnect() {
	if w.tx != nil {
		_ = w.tx.Rollback() // it may have ended
	}
	if w.conn != nil {
		w.statements.closeAll() // or SQLite would keep the connection, and its locks
		discard(w.conn)
		w.conn, w.statements = nil, nil
	}
}

// discard closes a connection, and does not return it to its pool.
func discard(conn *sqlx.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }

// finish commits a batch, unless it has ended, and wakes its writes.
func (w *sqliteWriter) finish(b *batch) {
	w.turn <- struct{}{}
	defer w.turn.release()
	defer close(b.done)
	if w.open == b {
		w.commit()
	}
}

func (w *sqliteWriter) commit() {
	if err := w.tx.Commit(); err != nil {
		failure, _ := errors.AsType[*sqlite.Error](err)
		w.open.mayBeKept = failure == nil || failure.Code() != sqlite3.SQLITE_FULL && failure.Code() != sqlite3.SQLITE_IOERR_WRITE
		w.fail(err)
		return
	}
	w.open = nil
	w.boundWAL()
}

// boundWAL waits for readers, which SQLite's own checkpoints do not. While readers overlap, those never let the WAL start over.
func (w *sqliteWriter) boundWAL() {
	if !w.mustEmptyWAL.Load() && w.walSize() < walBytes || time.Now().Before(w.nextCheckpoint) {
		return
	}
	ctx := context.Background()
	var busy, frames, copied int
	_, _ = w.conn.ExecContext(ctx, "PRAGMA busy_timeout = 200")
	err := w.conn.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &frames, &copied)
	_, _ = w.conn.ExecContext(ctx, fmt.Sprintf("PRAGMA busy_timeout = %d", patience.Milliseconds()))
	if busy != 0 || err != nil {
		w.nextCheckpoint = time.Now().Add(patience)
		return
	}
	w.mustEmptyWAL.Store(false)
}

func (w *sqliteWriter) emptyLogSoon() { w.mustEmptyWAL.Store(true) }

func (w *sqliteWriter) walSize() int64 {
	wal, err := os.Stat(w.file + "-wal")
	if err != nil {
		return 0
	}
	return wal.Size()
}

func (w *sqliteWriter) close() error {
	w.turn <- struct{}{}
	defer w.turn.release()
	if w.open != nil {
		w.fail(errors.New("the database was closed"))
	}
	w.disconnect()
	return w.pool.Close()
}
