package data

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/host/runner"
	"mcpgate/host/runner/query"
)

const (
	maxQueriesPerHost = 8
	// pageBytes is about how much of a log the worker gets at once.
	pageBytes      = 512 << 10
	workerMemoryMB = 256
	// workerTimeout stops a worker that has not stopped its query by itself.
	workerTimeout = query.CatchUpTime + query.MaxTime + 3*time.Second
	// maxCopyTime is how long a query waits for its tables to be copied.
	maxCopyTime = 50 * time.Second
)

type queryArgs struct {
	SQL string `json:"sql" jsonschema:"Without parameters" schema:"maxLength: 100000"`
}

type queryResult struct {
	Rows jsontext.Value `json:"rows"`
}

func (h handlers) query(ctx context.Context, caller *api.Caller, args queryArgs) (queryResult, error) {
	if h.runner == nil {
		return queryResult{}, fault.SandboxUnavailable.Errorf("queries run in the sandbox, and this host has none")
	}
	// Each round copies a part, so a large table takes its turns like any other work.
	for deadline := time.Now().Add(maxCopyTime); time.Now().Before(deadline) && ctx.Err() == nil; {
		var reply query.Reply
		err := h.queries.Run(ctx, caller.Tenant, func() (err error) {
			// To cancel a call would end the worker, and lose its copy.
			reply, err = h.askWorker(context.WithoutCancel(ctx), caller, args.SQL)
			return err
		})
		if err != nil || !reply.Behind {
			return queryResult{reply.Rows}, err
		}
	}
	return queryResult{}, fault.TableBoundExceeded.Errorf("your tables are still being loaded; send the query again, and it goes on from there")
}

func (h handlers) askWorker(ctx context.Context, caller *api.Caller, sql string) (reply query.Reply, _ error) {
	cpu := database.CPUThisHour(caller.Tenant)
	now := time.Now()
	micros, err := cpu.Used(ctx, h.db.Session, now)
	if err != nil {
		return reply, err
	}
	if used := micros / 1e6; used >= caller.Plan.Limits[plan.CPUSecondsPerHour] {
		return reply, caller.Plan.Exceeded(fault.QuotaExceeded, plan.CPUSecondsPerHour, used, "wait for the next hour").With("resets_at", cpu.ResetsAt(now).UTC())
	}
	tables, err := h.read(caller.Tenant).tables(ctx)
	if err != nil {
		return reply, err
	}
	request := query.Request{SQL: sql}
	for _, t := range tables {
		request.Tables = append(request.Tables, t.Table)
	}
	arguments, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	outcome, err := h.runner.Call(ctx, runner.Call{
		Program:   &runner.Program{Tenant: caller.Tenant, Name: "tables", Runtime: runner.SQL, MemoryMB: workerMemoryMB},
		Arguments: arguments, Timeout: workerTimeout,
		Module: func(ctx context.Context, operation string, arguments jsontext.Value) (jsontext.Value, error) {
			var at query.Position
			if operation != query.ReadLog || json.Unmarshal(arguments, &at) != nil {
				return nil, fault.InvalidParams.Errorf("the SQL worker may only read its tenant's rows")
			}
			return h.readPage(ctx, caller.Tenant, tables, at)
		},
	})
	if outcome.CPU > 0 {
		// A database that cannot be written can still be queried.
		_ = h.db.Write(ctx, caller.Tenant, func(tx database.Session) error {
			_, err := cpu.Add(ctx, tx, time.Now(), outcome.CPU.Microseconds())
			return err
		})
	}
	if err != nil {
		return reply, explain(err)
	}
	err = json.Unmarshal(outcome.Value, &reply)
	return reply, err
}

// readPage serves only the tables of the worker's own request, as they were then.
func (h handlers) readPage(ctx context.Context, tenant string, tables tableList, at query.Position) (jsontext.Value, error) {
	t, err := tables.find(at.Table)
	var lines []byte
	switch {
	case err != nil:
	case !at.Draft:
		lines, err = stored{h.db.Session, tenant}.readLog(ctx, t, at.Offset, min(at.Offset+pageBytes, t.Log.Bytes))
	case at.Offset >= 0 && at.Offset < t.DraftBytes:
		lines = h.draft.changes[t.ID].lines[at.Offset:]
		last := min(pageBytes, len(lines)-1)
		lines = lines[:last+bytes.IndexByte(lines[last:], '\n')]
	}
	rows := bytes.ReplaceAll(bytes.TrimSuffix(lines, []byte("\n")), []byte("\n"), []byte(","))
	return slices.Concat([]byte("["), rows, []byte("]")), err
}

// explain words a limit of the sandbox as one of queries.
func explain(err error) error {
	if slices.Contains([]fault.Code{fault.ToolTimeout, fault.ToolOOM, fault.ToolException}, fault.From(err).Code) {
		return fault.TableBoundExceeded.Errorf("the query needs too much time or memory; narrow it with WHERE, and give each join a condition").CausedBy(err)
	}
	return err
}
