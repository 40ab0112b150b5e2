package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
)

// A Session runs statements, inside a transaction or outside one.
type Session struct {
	on statements
	// transaction is nil outside one.
	*transaction
}

type transaction struct {
	tx *sql.Tx
	// failure is its first. Nothing runs after it, since the database may have ended the transaction.
	failure error
	topics  []string
}

// A statement is ready to run. Those of sqlx are such.
type statement interface {
	ExecContext(ctx context.Context, args ...any) (sql.Result, error)
	GetContext(ctx context.Context, into any, args ...any) error
	SelectContext(ctx context.Context, into any, args ...any) error
}

type statements interface {
	// use lends out a statement, and the context to run it with.
	use(ctx context.Context, query string, run func(context.Context, statement) error) error
}

// control runs a statement such as SAVEPOINT, whether or not the caller has left.
func control(on statements, query string) error {
	return on.use(context.Background(), query, func(ctx context.Context, s statement) error {
		_, err := s.ExecContext(ctx)
		return err
	})
}

// runChange is for a transaction that has begun.
func runChange(on statements, tx *sql.Tx, change func(Session) error) error {
	s := Session{on, &transaction{tx: tx}}
	err := change(s)
	return cmp.Or(err, storageFault(s.failure))
}

func (s Session) run(ctx context.Context, query string, run func(context.Context, statement) error) error {
	return s.step(ctx, func(ctx context.Context) error { return s.on.use(ctx, query, run) })
}

// Lend lets a library run its own statements in the transaction.
func (s Session) Lend(ctx context.Context, use func(context.Context, *sql.Tx) error) error {
	return s.step(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return use(ctx, s.tx)
	})
}

func (s Session) step(ctx context.Context, do func(context.Context) error) error {
	if s.transaction != nil && s.failure != nil {
		return storageFault(s.failure)
	}
	err := ctx.Err()
	if err == nil {
		// To interrupt a statement would cost others their transaction on SQLite, and a connection on PostgreSQL.
		err = do(context.WithoutCancel(ctx))
	}
	if s.transaction != nil {
		s.failure = err
	}
	return storageFault(err)
}

// Exec returns the number of rows that a statement changed.
func (s Session) Exec(ctx context.Context, query string, args ...any) (changed int64, err error) {
	err = s.run(ctx, query, func(ctx context.Context, prepared statement) error {
		result, err := prepared.ExecContext(ctx, args...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return err
	})
	return changed, err
}

// Get reads a query's first row into a single value, or a struct with db tags.
func (s Session) Get(ctx context.Context, into any, query string, args ...any) (found bool, err error) {
	err = s.run(ctx, query, func(ctx context.Context, prepared statement) error {
		err := prepared.GetContext(ctx, into, args...)
		if found = err == nil; errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		return err
	})
	return found, err
}

// Select reads all of a query's rows into a slice.
func (s Session) Select(ctx context.Context, into any, query string, args ...any) error {
	return s.run(ctx, query, func(ctx context.Context, prepared statement) error { return prepared.SelectContext(ctx, into, args...) })
}
