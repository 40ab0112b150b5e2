package document

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/database"
	"mcpgate/host/document/index"
)

// A page of documents ends with the one that passes either of these.
const pageBytes, pageDocuments = 1 << 20, 500

// A document is the row of one, and what a tenant is shown of it.
type document struct {
	ID       string         `db:"id" json:"id"`
	Name     string         `db:"name" json:"name"`
	Version  int64          `db:"version" json:"version"`
	Seq      int64          `db:"seq" json:"seq"`
	Stamp    int64          `db:"stamp" json:"-"`
	Mime     string         `db:"mime" json:"mime"`
	Bytes    int64          `db:"bytes" json:"bytes"`
	Passages int64          `db:"passages" json:"chunks"`
	SHA256   string         `db:"sha256" json:"sha256"`
	Created  int64          `db:"created" json:"created_at"`
	Updated  int64          `db:"updated" json:"updated_at"`
	Metadata jsontext.Value `db:"metadata" json:"metadata"`
}

const documentColumns = `id, name, version, seq, stamp, mime, bytes, passages, sha256, created_at / 1000 AS created, updated_at / 1000 AS updated, metadata`

// totals are kept beside the documents, so that no write counts them.
type totals struct {
	Documents int64 `db:"documents"`
	Bytes     int64 `db:"bytes"`
	Passages  int64 `db:"passages"`
	Seq       int64 `db:"seq"`
	Checksum  int64 `db:"checksum"`
}

func readTotals(ctx context.Context, from database.Session, tenant string) (t totals, err error) {
	_, err = from.Get(ctx, &t, `SELECT documents, bytes, passages, seq, checksum FROM document_totals WHERE tenant = $1`, tenant)
	return t, err
}

// after returns the totals after one change. The zero document stands for none.
func (t totals) after(removed, added document) totals {
	return totals{
		Documents: t.Documents + min(added.Version, 1) - min(removed.Version, 1),
		Bytes:     t.Bytes + added.Bytes - removed.Bytes,
		Passages:  t.Passages + added.Passages - removed.Passages,
		Seq:       t.Seq + 1,
		Checksum:  t.Checksum ^ added.Stamp ^ removed.Stamp,
	}
}

// remove deletes a document, if there is one, and stores the totals of the whole change.
func remove(ctx context.Context, tx database.Session, tenant string, d document, t totals) error {
	if _, err := tx.Exec(ctx, `DELETE FROM documents WHERE id = $1`, d.ID); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `INSERT INTO document_totals (tenant, documents, bytes, passages, seq, checksum) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (tenant) DO UPDATE SET documents = $2, bytes = $3, passages = $4, seq = $5, checksum = $6`,
		tenant, t.Documents, t.Bytes, t.Passages, t.Seq, t.Checksum)
	return err
}

// readSources returns a page of a tenant's documents, in the order of their changes. More says that others may follow.
func (s *Service) readSources(ctx context.Context, tenant string, fromSeq int64) (sources []index.Source, more bool, _ error) {
	var rows []struct {
		index.Document
		Mime    string `db:"mime"`
		Spans   []byte `db:"spans"`
		Content string `db:"content"`
	}
	err := s.db.Select(ctx, &rows, `
		SELECT id, name, version, seq, stamp, mime, spans, content FROM (
			SELECT id, name, version, seq, stamp, mime, sum(bytes) OVER (ORDER BY seq) - bytes AS earlier
			FROM (SELECT id, name, version, seq, stamp, mime, bytes FROM documents WHERE tenant = $1 AND seq >= $2 ORDER BY seq LIMIT $3) candidates
		) page JOIN document_contents ON document = id WHERE earlier < CAST($4 AS BIGINT) ORDER BY seq`, tenant, fromSeq, pageDocuments, pageBytes)
	size := 0
	for _, row := range rows {
		source := index.Source{Document: row.Document, Text: row.Content, JSON: row.Mime == mimeJSON}
		if err := json.Unmarshal(row.Spans, &source.Spans); err != nil {
			return nil, false, fmt.Errorf("read the passages of document %s: %w", row.ID, err)
		}
		sources, size = append(sources, source), size+len(row.Content)
	}
	return sources, len(rows) == pageDocuments || size >= pageBytes, err
}
