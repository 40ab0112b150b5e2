package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"

	"mcpgate/host/fault"
)

// postgresConnections is the most that one replica opens, beside one that listens. PostgreSQL allows 100 in all by default.
const postgresConnections = 16

type postgresEngine struct {
	postgresStatements
	postgresListener
	pool *sqlx.DB
	// turns keep the writes of one subject from filling the pool while they wait for each other.
	turns [256]turn
}

// Addresses returns each host:port at which the database at a location is reached.
func Addresses(location string) (addresses []string) {
	if !IsPostgres(location) {
		return nil
	}
	config, err := pgconn.ParseConfig(location)
	if err != nil {
		return nil // Open says why
	}
	for _, server := range append(config.Fallbacks, &pgconn.FallbackConfig{Host: config.Host, Port: config.Port}) {
		network, address := pgconn.NetworkAddress(server.Host, server.Port)
		if network == "unix" { // the same server usually listens on loopback too
			_, address = pgconn.NetworkAddress("127.0.0.1", server.Port)
		}
		addresses = append(addresses, address)
	}
	return slices.Compact(addresses)
}

func openPostgres(ctx context.Context, location string) (*postgresEngine, error) {
	config, err := pgx.ParseConfig(location)
	if err != nil {
		return nil, errBadURL // err may quote the password
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, patience)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "mcpgate")
	pool := sqlx.NewDb(stdlib.OpenDB(*config), "pgx")
	pool.SetMaxOpenConns(postgresConnections)
	pool.SetMaxIdleConns(postgresConnections)
	pool.SetConnMaxIdleTime(5 * time.Minute)
	if err := migratePostgres(ctx, pool); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	e := &postgresEngine{postgresStatements: postgresStatements{pool}, postgresListener: postgresListener{config: config}, pool: pool}
	for i := range e.turns {
		e.turns[i] = make(turn, 1)
	}
	return e, nil
}

func migratePostgres(ctx context.Context, pool *sqlx.DB) error {
	lock, err := pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer lock.Rollback() //nolint:errcheck // it holds only the lock
	if _, err := lock.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, lockOf("migrations")); err != nil {
		return err
	}
	return migrate(ctx, goose.DialectPostgres, pool.DB, riverdatabasesql.New(pool.DB))
}

func lockOf(subject string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(subject))
	return int64(hash.Sum64() >> 1)
}

func (e *postgresEngine) jobDriver() riverdriver.Driver[*sql.Tx] {
	return riverdatabasesql.New(e.pool.DB)
}

// emptyLogSoon leaves that to the server.
func (e *postgresEngine) emptyLogSoon() {}

func (e *postgresEngine) close() error {
	e.postgresListener.close()
	return e.pool.Close()
}

// takeTurns returns the subjects' locks. Every write takes its turns, and then its locks, in ascending order, so none can deadlock.
func (e *postgresEngine) takeTurns(ctx context.Context, subjects []string) (locks []int64, release func(), _ error) {
	var turns []int64
	for _, subject := range subjects {
		locks, turns = append(locks, lockOf(subject)), append(turns, lockOf(subject)%int64(len(e.turns)))
	}
	slices.Sort(locks)
	slices.Sort(turns)
	var taken []turn
	release = func() {
		for _, t := range taken {
			t.release()
		}
	}
	for _, i := range slices.Compact(turns) {
		if err := e.turns[i].take(ctx); err != nil {
			return nil, release, err
		}
		taken = append(taken, e.turns[i])
	}
	return locks, release, nil
}

func (e *postgresEngine) write(ctx context.Context, subjects []string, sync bool, change func(Session) error) (err error) {
	locks, release, err := e.takeTurns(ctx, subjects)
	defer release()
	if err != nil {
		return err
	}
	connecting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := e.pool.Connx(connecting)
	if err != nil {
		return storageFault(err)
	}
	defer conn.Close()
	// A transaction has one context, which therefore ends only if its beginning or its end takes too long.
	lifetime, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	patiently := func(step func() error) error {
		defer time.AfterFunc(patience, giveUp).Stop()
		return step()
	}
	var tx *sql.Tx
	defer func() {
		if tx != nil {
			_ = patiently(tx.Rollback) // it may have been committed
		}
		// After a failover the connection may lead to a server that only reads, so one that has failed is not used again.
		if fault.Is(err, fault.Storage) {
			discard(conn)
		}
	}()
	err = patiently(func() (err error) {
		tx, err = conn.BeginTx(lifetime, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		return err
	})
	if err != nil {
		return storageFault(err)
	}
	on := postgresStatements{conn}
	if err := control(on, lockingStatement(locks, sync)); err != nil {
		return storageFault(err)
	}
	err = runChange(on, tx, func(s Session) error {
		err := change(s)
		if err == nil && len(s.topics) > 0 {
			_, err = s.Exec(ctx, `SELECT pg_notify($1, topic) FROM unnest($2::text[]) AS topic`, signalChannel, s.topics)
		}
		return err
	})
	if err != nil {
		return err
	}
	err = patiently(tx.Commit)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); err == nil || ok && refusal.SeverityUnlocalized == "ERROR" {
		return storageFault(err)
	}
	return unknownOutcome(err)
}

// lockingStatement is one round trip. The server's own limits free the locks of a replica that has frozen.
func lockingStatement(locks []int64, sync bool) string {
	statement := fmt.Appendf(nil, `SET LOCAL statement_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %[1]d`, patience.Milliseconds())
	if !sync {
		statement = append(statement, "; SET LOCAL synchronous_commit = off"...)
	}
	for _, lock := range locks {
		statement = fmt.Appendf(statement, "; SELECT pg_advisory_xact_lock(%d)", lock)
	}
	return string(statement)
}

// A postgresLink is the pool, or one connection. The driver prepares each statement once for each.
type postgresLink interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	GetContext(ctx context.Context, into any, query string, args ...any) error
	SelectContext(ctx context.Context, into any, query string, args ...any) error
}

type postgresStatements struct{ link postgresLink }

func (p postgresStatements) use(ctx context.Context, query string, run func(context.Context, statement) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return run(ctx, postgresStatement{p.link, query})
}

type postgresStatement struct {
	link  postgresLink
	query string
}

func (s postgresStatement) ExecContext(ctx context.Context, args ...any) (sql.Result, error) {
	return s.link.ExecContext(ctx, s.query, args...)
}

func (s postgresStatement) GetContext(ctx context.Context, into any, args ...any) error {
	return s.link.GetContext(ctx, into, s.query, args...)
}

func (s postgresStatement) SelectContext(ctx context.Context, into any, args ...any) error {
	return s.link.SelectContext(ctx, into, s.query, args...)
}
