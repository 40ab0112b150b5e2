package database

import (
	"context"
	"encoding/binary"
	"slices"
)

const (
	// scrubPages is how many pages one read, and so at most one write, of a scrub takes.
	scrubPages = 256
	// maxScrubbedPages keeps a page's first byte unambiguous: that of an overflow or
	// freelist page is the top of a page number, and so is below 2, the lowest type of a b-tree page.
	maxScrubbedPages = 1 << 25
)

// scrubSQLite zeroes the unused middle of every b-tree page. secure_delete overwrites a deleted row, but not
// the stale copies that SQLite left there as it moved the row between pages. VACUUM would, and would stop all writes meanwhile.
func (p *purge) scrubSQLite(ctx context.Context) error {
	for first := int64(2); ; first += scrubPages { // the first page holds only the schema
		dirty, more, err := readDirtyPages(ctx, p.db.Session, first)
		if err == nil && len(dirty) > 0 {
			err = p.gently(ctx, func(tx Session) error { return scrub(ctx, tx, first) })
		}
		if err != nil || !more {
			return err
		}
	}
}

// scrub reads the pages again, now that they cannot change.
func scrub(ctx context.Context, tx Session, first int64) error {
	dirty, _, err := readDirtyPages(ctx, tx, first)
	for _, page := range dirty {
		clear(page.unused())
		if _, err := tx.Exec(ctx, `UPDATE sqlite_dbpage SET data = $2 WHERE pgno = $1`, page.Number, page.Data); err != nil {
			return err
		}
	}
	return err
}

type sqlitePage struct {
	Number int64  `db:"pgno"`
	Data   []byte `db:"data"`
}

// readDirtyPages finds none in a file that is too large, or that has the pointer maps of auto_vacuum, which look like b-tree pages.
func readDirtyPages(ctx context.Context, from Session, first int64) (dirty []sqlitePage, more bool, _ error) {
	var pages []sqlitePage
	err := from.Select(ctx, &pages, `WITH RECURSIVE wanted (number) AS (SELECT $1 UNION ALL SELECT number + 1 FROM wanted LIMIT $2)
		SELECT pgno, data FROM wanted CROSS JOIN sqlite_dbpage ON pgno = number
		WHERE (SELECT page_count FROM pragma_page_count) < $3 AND (SELECT auto_vacuum FROM pragma_auto_vacuum) = 0`, first, scrubPages, maxScrubbedPages)
	more = len(pages) == scrubPages
	return slices.DeleteFunc(pages, func(page sqlitePage) bool {
		return !slices.ContainsFunc(page.unused(), func(b byte) bool { return b != 0 })
	}), more, err
}

// unused returns what lies between a b-tree page's cell pointers and its cells: https://sqlite.org/fileformat.html#b_tree_pages
func (p sqlitePage) unused() []byte {
	var headerBytes int
	switch p.Data[0] {
	case 2, 5: // interior
		headerBytes = 12
	case 10, 13: // leaf
		headerBytes = 8
	default:
		return nil
	}
	start, end := headerBytes+2*int(binary.BigEndian.Uint16(p.Data[3:])), int(binary.BigEndian.Uint16(p.Data[5:]))
	if start > end || end > len(p.Data) {
		return nil
	}
	return p.Data[start:end]
}
