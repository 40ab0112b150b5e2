package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/jmoiron/sqlx"
	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	_ "modernc.org/sqlite" // the driver sqlite
)

const sqliteReaders = 4

type sqliteEngine struct {
	*prepared
	*sqliteWriter
	readers *sqlx.DB
}

// connectSQLite opens no file yet, and never makes one.
func connectSQLite(file string, pragmas ...string) *sqlx.DB {
	// Sorting must not need a folder for temporary files, which a container may lack.
	pragmas = append(pragmas, fmt.Sprintf("busy_timeout(%d)", patience.Milliseconds()), "foreign_keys(1)", "temp_store(memory)")
	// What is deleted is overwritten at once, since it may belong to a tenant that is erased later.
	pragmas = append(pragmas, "secure_delete(1)")
	if absolute, err := filepath.Abs(file); err == nil {
		file = absolute
	}
	options := url.Values{"mode": {"rw"}, "_pragma": pragmas, "_txlock": {"immediate"}}
	return sqlx.MustOpen("sqlite", (&url.URL{Scheme: "file", Path: file, RawQuery: options.Encode()}).String())
}

func openSQLite(ctx context.Context, file string) (*sqliteEngine, error) {
	folder := flock.New(filepath.Dir(file), flock.SetFlag(os.O_RDONLY))
	if _, err := folder.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, err
	}
	defer folder.Close()
	// SQLite gives the WAL the same mode. An existing file is not opened, since to close it would drop this process's locks on it.
	if err := createPrivate(file); errors.Is(err, fs.ErrExist) {
		_ = os.Chmod(file, 0o600) // it may be another user's, shared through a group
	} else if err != nil {
		return nil, err
	}
	writer := &sqliteWriter{file: file, turn: make(turn, 1)}
	if writer.walSize() > 0 { // a crash may have come between an erasure and its checkpoint
		writer.emptyLogSoon()
	}
	writers := connectSQLite(file, "journal_mode(wal)", "synchronous(full)", fmt.Sprintf("journal_size_limit(%d)", walBytes/2))
	if err := migrate(ctx, goose.DialectSQLite3, writers.DB, riversqlite.New(writers.DB)); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", file, err), writers.Close())
	}
	readers := connectSQLite(file, "query_only(1)")
	readers.SetMaxOpenConns(sqliteReaders)
	readers.SetMaxIdleConns(sqliteReaders)
	// River's own writes need not wait for the disk: if one is lost, a job starts again.
	jobs := connectSQLite(file, "synchronous(normal)")
	jobs.SetMaxOpenConns(1)
	writer.pool, writer.jobs = writers, jobs
	return &sqliteEngine{&prepared{on: readers}, writer, readers}, nil
}

// listen has nothing to do, since one host has the file.
func (e *sqliteEngine) listen(*signals) {}

func (e *sqliteEngine) jobDriver() riverdriver.Driver[*sql.Tx] { return riversqlite.New(e.jobs.DB) }

func (e *sqliteEngine) close() error {
	return errors.Join(e.readers.Close(), e.jobs.Close(), e.sqliteWriter.close())
}

func createPrivate(file string) error {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return f.Close()
}

// prepared prepares each statement once. There are few, since values are always parameters.
type prepared struct {
	on interface {
		PreparexContext(ctx context.Context, query string) (*sqlx.Stmt, error)
	}
	byQuery sync.Map
}

func (p *prepared) use(ctx context.Context, query string, run func(context.Context, statement) error) error {
	kept, found := p.byQuery.Load(query)
	if !found {
		made, err := p.on.PreparexContext(ctx, query)
		if err != nil {
			return err
		}
		if kept, found = p.byQuery.LoadOrStore(query, made); found {
			_ = made.Close()
		}
	}
	return run(ctx, kept.(*sqlx.Stmt))
}

func (p *prepared) closeAll() {
	for _, kept := range p.byQuery.Range {
		_ = kept.(*sqlx.Stmt).Close()
	}
}
