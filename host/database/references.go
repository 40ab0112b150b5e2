package database

import "context"

// A Reference is a foreign key. Its columns are quoted, and listed with commas.
type Reference struct {
	Table         string `db:"child"`
	Columns       string `db:"child_columns"`
	Parent        string `db:"parent"`
	ParentColumns string `db:"parent_columns"`
	// SetsNull is set if a row outlives its parent.
	SetsNull bool `db:"sets_null"`
}

// References returns every foreign key. What is built from them cannot forget a new table.
func (db *DB) References(ctx context.Context) (references []Reference, err error) {
	query := `SELECT t.name AS child, k."table" AS parent, k.on_delete = 'SET NULL' AS sets_null,
			group_concat('"' || k."from" || '"', ',' ORDER BY k.seq) AS child_columns,
			group_concat('"' || coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1)) || '"', ',' ORDER BY k.seq) AS parent_columns
		FROM sqlite_schema t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table' GROUP BY t.name, k.id`
	if db.postgres {
		query = `SELECT k.conrelid::regclass::text AS child, k.confrelid::regclass::text AS parent, k.confdeltype = 'n' AS sets_null,
				string_agg('"' || c.attname || '"', ',' ORDER BY pair.n) AS child_columns, string_agg('"' || p.attname || '"', ',' ORDER BY pair.n) AS parent_columns
			FROM pg_constraint k, unnest(k.conkey, k.confkey) WITH ORDINALITY AS pair (child, parent, n), pg_attribute c, pg_attribute p
			WHERE k.contype = 'f' AND pg_table_is_visible(k.conrelid)
				AND c.attrelid = k.conrelid AND c.attnum = pair.child AND p.attrelid = k.confrelid AND p.attnum = pair.parent
			GROUP BY k.oid, k.conrelid, k.confrelid, k.confdeltype`
	}
	err = db.Select(ctx, &references, query)
	return references, err
}

// sizeOf returns an expression for the bytes that a tenant has put in a row of a table. It reads none of them.
func (db *DB) sizeOf(ctx context.Context, table string) (expression string, _ error) {
	query := `SELECT name FROM pragma_table_info($1) WHERE type = 'BYTEA'`
	if db.postgres {
		query = `SELECT attname::text FROM pg_attribute WHERE attrelid = $1::text::regclass AND atttypid = 'bytea'::regtype`
	}
	var columns []string
	err := db.Select(ctx, &columns, query, table)
	expression = "0"
	for _, column := range columns {
		expression += ` + coalesce(length("` + column + `"), 0)`
	}
	return expression, err
}
