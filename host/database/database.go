// Package database is the host's one database: SQLite in a file, or PostgreSQL for
// replicas. Both take the same SQL, with $1 for a parameter, and the same migrations.
//
// A failure of the database is always a [fault.Storage].
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/riverqueue/river/riverdriver"

	"mcpgate/host/fault"
)

// patience bounds each wait for the database: for a turn, a lock, a connection or an answer.
var patience = 5 * time.Second

// A DB is safe for concurrent use. Its own [Session] only reads.
type DB struct {
	Session
	engine   engine
	postgres bool
	signals  signals
}

// An engine is SQLite or PostgreSQL. Its statements are those of readers.
type engine interface {
	statements
	write(ctx context.Context, subjects []string, sync bool, change func(Session) error) error
	// listen starts to pass on the signals of other replicas, unless it has.
	listen(to *signals)
	// emptyLogSoon has the write-ahead log emptied after a commit, since it holds what has been deleted.
	emptyLogSoon()
	jobDriver() riverdriver.Driver[*sql.Tx]
	close() error
}

// IsPostgres reports whether a location is a PostgreSQL URL, and not an SQLite file.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// CheckLocation refuses a location whose password would be taken for a file, a host or
// a database, and so be shown in an error.
func CheckLocation(location string) error {
	if !IsPostgres(location) {
		if strings.Contains(location, "://") || strings.Contains(location, "password=") {
			return errors.New("the host's database must be an SQLite file, or a URL such as postgres://USER:PASSWORD@HOST/NAME")
		}
		return nil
	}
	_, rest, _ := strings.Cut(location, "://")
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
		return errBadURL
	}
	return nil
}

var errBadURL = errors.New("the URL of the host's database is not valid; write it as postgres://USER:PASSWORD@HOST:PORT/NAME?sslmode=MODE, " +
	"with signs in the password percent-encoded (%40 for @), and check any files that it names")

// Open connects to the database at a location, and migrates it.
func Open(ctx context.Context, location string) (_ *DB, err error) {
	if err := CheckLocation(location); err != nil {
		return nil, err
	}
	db := &DB{postgres: IsPostgres(location), signals: signals{byTopic: map[string]map[chan struct{}]bool{}}}
	if db.postgres {
		db.engine, err = openPostgres(ctx, location)
	} else {
		db.engine, err = openSQLite(ctx, location)
	}
	if err != nil {
		return nil, fmt.Errorf("open the host's database: %w", err)
	}
	db.Session = Session{on: db.engine}
	return db, nil
}

// Close ends the connections.
func (db *DB) Close() error { return db.engine.close() }

// Write runs change in a transaction, and returns once that is on disk. If change, or any
// of its statements, fails, none of it is kept. Writes with the same subject, such as a tenant,
// run one at a time on all replicas, so a change may count and then insert. If it is not
// known whether the commit took effect, the error has [fault.Error.Ran].
//
// Others may be waiting, so change must do nothing slow, and use only tx.
func (db *DB) Write(ctx context.Context, subject string, change func(tx Session) error) error {
	return db.write(ctx, []string{subject}, true, change)
}

// A Writer is [DB.Write] or [DB.WriteUnsynced].
type Writer func(ctx context.Context, subject string, change func(tx Session) error) error

// WriteAll is [DB.Write] for a change of several subjects, such as a sender and its recipients.
func (db *DB) WriteAll(ctx context.Context, subjects []string, change func(tx Session) error) error {
	return db.write(ctx, subjects, true, change)
}

// WriteUnsynced is [DB.Write] without the wait for the disk, for a change that no client is told of.
// Others see it at once, and it outlives the process. Until the next Write, a power cut can undo it.
func (db *DB) WriteUnsynced(ctx context.Context, subject string, change func(tx Session) error) error {
	return db.write(ctx, []string{subject}, false, change)
}

type dryRun struct{}

var errDryRun = errors.New("the write was a dry run")

// DryRun returns a context under which each write is made in full, and then rolled back.
func DryRun(ctx context.Context) context.Context { return context.WithValue(ctx, dryRun{}, true) }

func (db *DB) write(ctx context.Context, subjects []string, sync bool, change func(tx Session) error) error {
	var topics []string
	err := db.engine.write(ctx, subjects, sync, func(tx Session) error {
		err := change(tx)
		topics = tx.topics
		if err == nil && tx.failure == nil && ctx.Value(dryRun{}) != nil {
			return errDryRun
		}
		return err
	})
	if errors.Is(err, errDryRun) {
		return nil
	}
	if err == nil {
		for _, topic := range topics {
			db.signals.wake(topic)
		}
	}
	return err
}

// Drain repeats a statement that changes a limited number of rows, until it changes none.
// Each round is a write of its own, so that no other waits for long.
func (db *DB) Drain(ctx context.Context, subject, statement string, args ...any) (err error) {
	for changed := int64(1); changed > 0 && err == nil; {
		err = db.Write(ctx, subject, func(tx Session) (err error) {
			changed, err = tx.Exec(ctx, statement, args...)
			return err
		})
	}
	return err
}

// JobDriver is how River reaches the database.
func (db *DB) JobDriver() riverdriver.Driver[*sql.Tx] { return db.engine.jobDriver() }

// A turn is a lock that is given in the order of asking.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return storageFault(err)
	}
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return storageFault(ctx.Err())
	case <-time.After(patience):
		return storageFault(errors.New("earlier writes have not ended in time"))
	}
}

func (t turn) release() { <-t }

func storageFault(err error) error {
	if err == nil {
		return nil
	}
	return fault.Storage.Errorf("the host's database is not available; try again shortly").CausedBy(err)
}

func unknownOutcome(err error) error {
	return fault.Storage.Errorf("the host's database did not confirm the change, which may have been made; check before you repeat it").CausedBy(err).AfterRunning()
}
