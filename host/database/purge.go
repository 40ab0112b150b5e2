package database

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/wait"
)

// These bound one write of a purge. It takes at least one row, however large.
const (
	purgeRows  = 1000
	purgeBytes = 2 << 20
)

// Purge deletes the rows of a table that meet a condition, and all that hang below them. Unlike a cascade it takes
// many small writes, from the leaves up, so that no other waits for long. If it is interrupted, it can be repeated.
func (db *DB) Purge(ctx context.Context, subject, table, condition string, args ...any) error {
	p, err := db.newPurge(ctx, subject)
	if err != nil {
		return err
	}
	return p.delete(ctx, selection{table, condition, args}, nil)
}

// EraseTenant is [DB.Purge] for a tenant, and for the counters and jobs that name it.
// Its row goes last, so whatever marks it for erasing lasts until all else has gone.
func (db *DB) EraseTenant(ctx context.Context, tenant string) error {
	p, err := db.newPurge(ctx, tenant)
	if err != nil {
		return err
	}
	if err := p.clearBelow(ctx, selection{"tenants", "id = $1", []any{tenant}}, nil); err != nil {
		return err
	}
	jobArgs := "json(args)"
	if db.postgres {
		jobArgs = "args::text"
	} else if err := p.scrubSQLite(ctx); err != nil {
		return err
	}
	return db.Write(ctx, tenant, func(tx Session) error {
		db.engine.emptyLogSoon()
		for _, statement := range []string{
			`DELETE FROM counters WHERE subject || ' ' || name LIKE '%' || $1 || '%'`,
			`DELETE FROM river_job WHERE ` + jobArgs + ` LIKE '%"' || $1 || '%'`,
			`DELETE FROM tenants WHERE id = $1`,
		} {
			if _, err := tx.Exec(ctx, statement, tenant); err != nil {
				return err
			}
		}
		return nil
	})
}

type purge struct {
	db         *DB
	subject    string
	references []Reference
	// sizes are the expressions of [DB.sizeOf], by table.
	sizes map[string]string
}

// A selection is the rows that meet a condition. From is their table, as a statement names it.
type selection struct {
	from, condition string
	args            []any
}

func (s selection) table() string { return strings.Fields(s.from)[0] }

func (db *DB) newPurge(ctx context.Context, subject string) (*purge, error) {
	references, err := db.References(ctx)
	return &purge{db, subject, references, map[string]string{}}, err
}

// delete takes the tables that lie above the rows.
func (p *purge) delete(ctx context.Context, rows selection, above []string) error {
	return p.inBatches(ctx, rows, func(batch selection) error {
		if err := p.clearBelow(ctx, batch, above); err != nil {
			return err
		}
		return p.write(ctx, "DELETE FROM "+batch.from+" WHERE "+batch.condition, batch.args)
	})
}

func (p *purge) clearBelow(ctx context.Context, parents selection, above []string) error {
	above = append(slices.Clip(above), parents.table())
	for _, r := range p.references {
		if r.Parent != parents.table() || slices.Contains(above, r.Table) { // a cycle is left to the cascade
			continue
		}
		children := selection{r.Table, fmt.Sprintf("(%s) IN (SELECT %s FROM %s WHERE %s)", r.Columns, r.ParentColumns, parents.from, parents.condition), parents.args}
		var err error
		if r.SetsNull {
			err = p.inBatches(ctx, children, func(batch selection) error {
				return p.write(ctx, "UPDATE "+batch.from+" SET "+strings.ReplaceAll(r.Columns, ",", " = NULL, ")+" = NULL WHERE "+batch.condition, batch.args)
			})
		} else {
			err = p.delete(ctx, children, above)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inBatches goes on until change has left none of the rows. It looks for them outside any write.
func (p *purge) inBatches(ctx context.Context, rows selection, change func(batch selection) error) (err error) {
	if p.sizes[rows.from] == "" {
		if p.sizes[rows.from], err = p.db.sizeOf(ctx, rows.from); err != nil {
			return err
		}
	}
	// A row is named by its place in the file. Another may take that place meanwhile, so a batch keeps the condition too.
	place, from, among, list := "rowid", rows.from+" NOT INDEXED", "rowid IN (SELECT value FROM json_each($%d))", "[%s]"
	if p.db.postgres {
		place, from, among, list = `'"' || ctid::text || '"'`, rows.from, "ctid = ANY ($%d::text::tid[])", "{%s}"
	}
	for {
		var found []struct {
			Place string `db:"place"`
			Bytes int64  `db:"bytes"`
		}
		query := fmt.Sprintf("SELECT %s AS place, %s AS bytes FROM %s WHERE %s LIMIT %d", place, p.sizes[rows.from], rows.from, rows.condition, purgeRows)
		if err := p.db.Select(ctx, &found, query, rows.args...); len(found) == 0 {
			return err
		}
		for len(found) > 0 {
			var places []string
			for bytes := int64(0); len(found) > 0 && bytes < purgeBytes; found = found[1:] {
				places, bytes = append(places, found[0].Place), bytes+found[0].Bytes
			}
			args := append(slices.Clip(rows.args), fmt.Sprintf(list, strings.Join(places, ",")))
			if err := change(selection{from, "(" + rows.condition + ") AND " + fmt.Sprintf(among, len(args)), args}); err != nil {
				return err
			}
		}
	}
}

func (p *purge) write(ctx context.Context, statement string, args []any) error {
	return p.gently(ctx, func(tx Session) error {
		_, err := tx.Exec(ctx, statement, args...)
		return err
	})
}

// gently rests for as long as a change took. On SQLite, River and the operator's commands poll for the lock, and need such gaps.
func (p *purge) gently(ctx context.Context, change func(tx Session) error) error {
	start := time.Now()
	err := p.db.WriteUnsynced(ctx, p.subject, change)
	_ = wait.Sleep(ctx, time.Since(start)) // the next statement notices an ended context
	return err
}
