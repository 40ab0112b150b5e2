// Package data keeps what a tenant's tools remember: state, which is JSON values by key, and tables.
package data

import (
	"context"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/plan"
	"mcpgate/host/runner"
)

// A Service is safe for concurrent use.
type Service struct {
	db      *database.DB
	runner  runner.Service
	queries *api.Queue
}

// New returns the service. Only queries need the runner.
func New(db *database.DB, runner runner.Service) *Service {
	return &Service{db: db, runner: runner, queries: api.NewQueue(maxQueriesPerHost)}
}

// Part has host.state.* and host.table.*.
func (s *Service) Part() api.Part {
	return api.Part{Tools: handlers{Service: s}.tools(), Usage: s.Usage, Export: s.export, Chores: []api.Chore{api.Pruning("dropped tables", s.Prune)}}
}

// Usage reports what a tenant has stored. The quota of rows is for each table, so it gives the longest.
func (s *Service) Usage(ctx context.Context, tenant string) ([]plan.Use, error) {
	data := stored{s.db.Session, tenant}
	stateBytes, err := data.stateBytes(ctx)
	if err != nil {
		return nil, err
	}
	tables, err := data.tables(ctx)
	var longest int64
	for _, t := range tables {
		longest = max(longest, t.Rows)
	}
	return []plan.Use{
		{Quota: plan.StateBytesMax, Used: stateBytes},
		{Quota: plan.TableTablesMax, Used: int64(len(tables))},
		{Quota: plan.TableRowsMax, Used: longest},
		{Quota: plan.TableBytesMax, Used: tables.bytes()},
	}, err
}

// A store is one tenant's data: as the database has it, or with a draft's writes on top.
// It checks nothing, so a change makes all its checks first, and then writes once.
type store interface {
	// stateValue is nil for a key that is not set.
	stateValue(ctx context.Context, key string) ([]byte, error)
	// stateEntries returns the first entries with a prefix, by key and without their values.
	stateEntries(ctx context.Context, prefix string, limit int) ([]entry, error)
	stateBytes(ctx context.Context) (int64, error)
	// putState deletes the key if value is nil. Growth is the change in stateBytes.
	putState(ctx context.Context, key string, value []byte, growth int64) error

	tables(ctx context.Context) (tableList, error)
	createTable(ctx context.Context, t table) error
	dropTable(ctx context.Context, t table) error
	// takenKey returns one of the keys that the table has already, or nil.
	takenKey(ctx context.Context, t table, keys [][]byte) ([]byte, error)
	appendRows(ctx context.Context, t table, rows addition) error
}

// handlers are the tools' own. They work on a draft, if there is one.
type handlers struct {
	*Service
	draft *Draft
}

func (h handlers) read(tenant string) store {
	if h.draft != nil {
		return drafted{stored{h.db.Session, tenant}, h.draft}
	}
	return stored{h.db.Session, tenant}
}

// write runs a tenant's changes one at a time, which makes the quotas exact.
func (h handlers) write(ctx context.Context, tenant string, change func(store) error) error {
	if h.draft != nil {
		return change(h.read(tenant))
	}
	return h.db.Write(ctx, tenant, func(tx database.Session) error { return change(stored{tx, tenant}) })
}

func (h handlers) tools() []*api.Tool {
	return []*api.Tool{
		api.Define(api.Tool{Name: "host.state.get", Scope: api.StateRead, InModule: true, Description: "Read a value of your state, which all your tools share."}, h.getState),
		api.Define(api.Tool{Name: "host.state.set", Scope: api.StateWrite, InModule: true, Write: true, Destructive: true, Description: "Keep a JSON value under a key, in place of any other."}, h.setState),
		api.Define(api.Tool{Name: "host.state.delete", Scope: api.StateWrite, InModule: true, Write: true, Destructive: true, Description: "Delete a key of your state."}, h.deleteState),
		api.Define(api.Tool{Name: "host.state.list", Scope: api.StateRead, InModule: true, Description: "List your state's keys in order, with their values."}, h.listState),
		api.Define(api.Tool{Name: "host.table.create", Scope: api.StateWrite, InModule: true, Write: true, Description: "Make a table. Making the same one again is harmless."}, h.createTable),
		alsoOneRow(api.Define(api.Tool{Name: "host.table.append", Scope: api.StateWrite, InModule: true, Write: true, Description: "Add rows to a table: all of them, or none. Rows cannot be changed later."}, h.appendRows)),
		api.Define(api.Tool{Name: "host.table.query", Scope: api.StateRead, InModule: true, Description: "Run one SQLite SELECT on your tables, of at most 1,000 rows, 1 MiB and 5 s."}, h.query),
		api.Define(api.Tool{Name: "host.table.list", Scope: api.StateRead, InModule: true, Description: "List your tables."}, h.listTables),
		api.Define(api.Tool{Name: "host.table.schema", Scope: api.StateRead, InModule: true, Description: "Show a table's columns, and how many rows it has."}, h.describeTable),
		api.Define(api.Tool{Name: "host.table.drop", Scope: api.StateWrite, InModule: true, Write: true, Destructive: true, Description: "Delete a table and its rows."}, h.dropTable),
	}
}
