package data

import (
	"bytes"
	"context"
	"fmt"
	"net/url"

	"mcpgate/host/api"
	"mcpgate/host/runner/query"
	"mcpgate/mcpcore"
)

func (s *Service) export(ctx context.Context, tenant string, to api.Archive) error {
	data := stored{s.db.Session, tenant}
	if err := data.exportState(ctx, to); err != nil {
		return err
	}
	tables, err := data.tables(ctx)
	for _, t := range tables {
		if err := data.exportTable(ctx, t, to); err != nil {
			return err
		}
	}
	return err
}

// exportState learns the sizes first, since a thousand values could hold all of a tenant's state.
func (s stored) exportState(ctx context.Context, to api.Archive) error {
	after := []byte{0}
	for number, comparison := 1, ">="; ; number, comparison = number+1, ">" {
		var sizes []struct {
			Key   []byte `db:"key"`
			Bytes int    `db:"bytes"`
		}
		remaining := ` FROM state WHERE tenant = $1 AND key ` + comparison + ` $2`
		if err := s.db.Select(ctx, &sizes, `SELECT key, length(value) AS bytes`+remaining+` ORDER BY key LIMIT 1000`, s.tenant, after); len(sizes) == 0 {
			return err
		}
		var last []byte
		for total := 0; len(sizes) > 0 && total < pageBytes; sizes = sizes[1:] {
			last, total = sizes[0].Key, total+sizes[0].Bytes
		}
		var rows []struct {
			entry
			Content []byte `db:"value"`
		}
		if err := s.db.Select(ctx, &rows, `SELECT key, updated_at / 1000 AS updated, value`+remaining+` AND key <= $3 ORDER BY key`, s.tenant, after, last); err != nil {
			return err
		}
		entries := make([]entry, len(rows))
		for i, row := range rows {
			entries[i] = entry{row.Key, row.Content, row.Updated}
		}
		if err := to.AddJSON(fmt.Sprintf("state/%04d.json", number), entries); err != nil {
			return err
		}
		after = last
	}
}

// exportTable writes the arguments that host.table.create takes, and then each row as host.table.append takes it.
func (s stored) exportTable(ctx context.Context, t table, to api.Archive) error {
	folder := "tables/" + url.PathEscape(t.Name)
	var definition, columns mcpcore.Object
	for _, column := range t.Columns {
		columns.Add(column.Name, mcpcore.String(string(column.Type)))
	}
	definition.Add("name", mcpcore.String(t.Name))
	definition.Add("columns", columns.JSON())
	if t.PrimaryKey != "" {
		definition.Add("primary_key", mcpcore.String(t.PrimaryKey))
	}
	if err := to.AddJSON(folder+"/table.json", definition.JSON()); err != nil {
		return err
	}
	for number, offset := 1, int64(0); offset < t.Log.Bytes; number++ {
		lines, err := s.readLog(ctx, t, offset, min(offset+pageBytes, t.Log.Bytes))
		if err != nil || len(lines) == 0 { // it has been dropped meanwhile
			return err
		}
		if err := to.Add(fmt.Sprintf("%s/rows-%04d.jsonl", folder, number), asObjects(t.Columns, lines)); err != nil {
			return err
		}
		offset += int64(len(lines))
	}
	return nil
}

// asObjects names the cells in lines of a table's log, and leaves out the nulls.
func asObjects(columns []query.Column, lines []byte) (objects []byte) {
	for line := range bytes.Lines(lines) {
		var object mcpcore.Object
		i := 0
		for cell := range mcpcore.Items(line) {
			if cell.Kind() != 'n' {
				object.Add(columns[i].Name, cell)
			}
			i++
		}
		objects = append(append(objects, object.JSON()...), '\n')
	}
	return objects
}
