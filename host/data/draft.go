package data

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/mcpcore"
)

const (
	// maxDraftBytes bounds the host's memory for one test run.
	maxDraftBytes = 16 << 20
	// maxShownBytes bounds the arguments that its writes show.
	maxShownBytes = 32 << 10
)

// A Draft holds the writes of one tenant's test run, in memory. It is safe for concurrent use.
type Draft struct {
	tools func() []*api.Tool

	// mu is held for the whole of a tool's call.
	mu         sync.Mutex
	writes     []Write
	bytes      int64
	shownBytes int
	// state has a nil value for a deleted key.
	state       map[string][]byte
	stateGrowth int64
	created     tableList
	// changes are by the table's id.
	changes map[string]*tableChange
}

type tableChange struct {
	dropped      bool
	lines        []byte
	rows, lastID int64
	keys         map[string]bool
}

// A Write is one that a test run would have made.
type Write struct {
	// Store and Op name the module's function, such as state and set.
	Store string `json:"store"`
	Op    string `json:"op"`
	Key   string `json:"key,omitzero"`
	Table string `json:"table,omitzero"`
	Rows  int    `json:"rows,omitzero"`
	// Arguments are those of a write to neither state nor tables, if there is room for them.
	Arguments jsonText `json:"arguments,omitzero"`
}

// jsonText keeps a [Write] comparable.
type jsonText string

func (t jsonText) MarshalJSON() ([]byte, error) { return []byte(t), nil }

// Draft starts a test run.
func (s *Service) Draft() *Draft {
	d := &Draft{state: map[string][]byte{}, changes: map[string]*tableChange{}}
	d.tools = sync.OnceValue(func() []*api.Tool {
		tools := handlers{s, d}.tools()
		for _, tool := range tools {
			d.runInTurn(tool)
		}
		return tools
	})
	return d
}

func (d *Draft) runInTurn(tool *api.Tool) {
	bind := tool.Bind
	tool.Bind = func(arguments jsontext.Value) (api.Bound, error) {
		run, err := bind(arguments)
		return func(ctx context.Context, caller *api.Caller) (jsontext.Value, error) {
			d.mu.Lock()
			defer d.mu.Unlock()
			return run(ctx, caller)
		}, err
	}
}

// Tools returns the tools of [Service.Tools]. They store nothing, and read back what they wrote.
func (d *Draft) Tools() []*api.Tool { return d.tools() }

// Call runs any tool of the mcphost module in a test. One that the draft does not stand in for has its writes rolled back.
func (d *Draft) Call(ctx context.Context, tool *api.Tool, caller *api.Caller, arguments jsontext.Value) (jsontext.Value, error) {
	if i := slices.IndexFunc(d.Tools(), func(t *api.Tool) bool { return t.Name == tool.Name }); i >= 0 {
		return d.Tools()[i].Call(ctx, caller, arguments)
	}
	if !tool.Write {
		return tool.Call(ctx, caller, arguments)
	}
	result, err := tool.Call(database.DryRun(ctx), caller, arguments)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var w Write
	w.Store, w.Op, _ = strings.Cut(strings.TrimPrefix(tool.Name, "host."), ".")
	if d.shownBytes+len(arguments) <= maxShownBytes {
		w.Arguments, d.shownBytes = jsonText(arguments), d.shownBytes+len(arguments)
	}
	d.writes = append(d.writes, w)
	return result, nil
}

// Writes returns those that succeeded, in order.
func (d *Draft) Writes() []Write {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.writes)
}

func (d *Draft) record(w Write, bytes int64, code fault.Code) error {
	if d.bytes+bytes > maxDraftBytes {
		return code.Errorf("a test run may write %s in all; test with less", mcpcore.Size(maxDraftBytes))
	}
	d.writes, d.bytes = append(d.writes, w), d.bytes+bytes
	return nil
}

func (d *Draft) changeOf(t table) *tableChange {
	if d.changes[t.ID] == nil {
		d.changes[t.ID] = &tableChange{keys: map[string]bool{}}
	}
	return d.changes[t.ID]
}

// drafted is the [store] of a draft.
type drafted struct {
	below stored
	*Draft
}

func (d drafted) stateValue(ctx context.Context, key string) ([]byte, error) {
	if value, written := d.state[key]; written {
		return value, nil
	}
	return d.below.stateValue(ctx, key)
}

func (d drafted) stateEntries(ctx context.Context, prefix string, limit int) ([]entry, error) {
	entries, err := d.below.stateEntries(ctx, prefix, limit+len(d.state))
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		_, written := d.state[e.Key]
		return written
	})
	for key, value := range d.state {
		if value != nil && strings.HasPrefix(key, prefix) {
			entries = append(entries, entry{Key: key, Updated: time.Now().Unix()})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.Key, b.Key) })
	return entries[:min(limit, len(entries))], err
}

func (d drafted) stateBytes(ctx context.Context) (int64, error) {
	total, err := d.below.stateBytes(ctx)
	return total + d.stateGrowth, err
}

func (d drafted) putState(_ context.Context, key string, value []byte, growth int64) error {
	w := Write{Store: "state", Op: "set", Key: key}
	if value == nil {
		w.Op = "delete"
	}
	if err := d.record(w, int64(len(key)+len(value)), fault.StateQuotaExceeded); err != nil {
		return err
	}
	d.state[key] = value
	d.stateGrowth += growth
	return nil
}

func (d drafted) tables(ctx context.Context) (tables tableList, _ error) {
	below, err := d.below.tables(ctx)
	// The draft's own table hides one of its name that was stored later.
	for _, t := range slices.Concat(d.created, below) {
		if _, notFound := tables.find(t.Name); notFound != nil && !d.changeOf(t).dropped {
			change := d.changeOf(t)
			t.Rows, t.LastID, t.DraftBytes = t.Rows+change.rows, max(t.LastID, change.lastID), int64(len(change.lines))
			tables = append(tables, t)
		}
	}
	return tables, err
}

func (d drafted) createTable(_ context.Context, t table) error {
	d.created = append(d.created, t)
	return d.record(Write{Store: "table", Op: "create", Table: t.Name}, 0, "")
}

func (d drafted) dropTable(_ context.Context, t table) error {
	d.changes[t.ID] = &tableChange{dropped: true}
	return d.record(Write{Store: "table", Op: "drop", Table: t.Name}, 0, "")
}

func (d drafted) takenKey(ctx context.Context, t table, keys [][]byte) ([]byte, error) {
	if i := slices.IndexFunc(keys, func(key []byte) bool { return d.changeOf(t).keys[string(key)] }); i >= 0 {
		return keys[i], nil
	}
	return d.below.takenKey(ctx, t, keys)
}

func (d drafted) appendRows(_ context.Context, t table, rows addition) error {
	const keyBytes = 64 // in a map
	w := Write{Store: "table", Op: "append", Table: t.Name, Rows: len(rows.ids)}
	if err := d.record(w, rows.bytes+int64(keyBytes*len(rows.keys)), fault.TableBoundExceeded); err != nil {
		return err
	}
	change := d.changeOf(t)
	change.rows, change.lastID = change.rows+int64(len(rows.ids)), rows.lastID
	change.lines = append(change.lines, slices.Concat(rows.batches...)...)
	for _, key := range rows.keys {
		change.keys[string(key)] = true
	}
	return nil
}
