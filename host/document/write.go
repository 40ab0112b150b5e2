package document

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	mathrand "math/rand/v2"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/document/passage"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
)

const maxMetadataBytes = 4 << 10

type putArgs struct {
	// At four bytes a character, the longest name still fits an index of PostgreSQL.
	Name     string     `json:"name" schema:"maxLength: 512"`
	Content  *string    `json:"content,omitzero"`
	Base64   *string    `json:"content_base64,omitzero"`
	Mime     string     `json:"mime,omitzero"`
	Metadata api.Object `json:"metadata,omitzero"`
}

// read returns the document's text and its type.
func (a *putArgs) read() (text, mime string, err error) {
	switch {
	case strings.TrimSpace(a.Name) == "" || strings.ContainsFunc(a.Name, unicode.IsControl):
		return "", "", fault.ArgsInvalid.Errorf("name must be one line of text, such as policies/leave.md").With("field", "name")
	case (a.Content == nil) == (a.Base64 == nil):
		return "", "", fault.ArgsInvalid.Errorf("give either content, which is text, or content_base64, which is a file").With("field", "content")
	case a.Metadata.Compact() == nil && len(a.Metadata.Value) > maxMetadataBytes:
		return "", "", fault.ArgsInvalid.Errorf("metadata has %d bytes of JSON, and may have %d", len(a.Metadata.Value), maxMetadataBytes).With("field", "metadata")
	}
	mime, charset, err := readMime(a.Mime, a.Name)
	if err != nil {
		return "", "", err
	}
	if a.Content != nil {
		return *a.Content, mime, checkSize(len(*a.Content), api.MaxDocumentBytes, "")
	}
	text, err = readFile(*a.Base64, charset)
	return text, mime, err
}

type putResult struct {
	ID       string `json:"id"`
	Version  int64  `json:"version"`
	Seq      int64  `json:"seq"`
	Bytes    int64  `json:"bytes"`
	Passages int64  `json:"chunks"`
}

func (s *Service) put(ctx context.Context, caller *api.Caller, args putArgs) (putResult, error) {
	text, mime, err := args.read()
	if err != nil {
		return putResult{}, err
	}
	content, spans, now := []byte(text), passage.Split(text), time.Now()
	storedSpans, _ := json.Marshal(spans)
	digest := sha256.Sum256(content)
	d := document{Name: args.Name, Stamp: randomID(), Bytes: int64(len(text)), Passages: int64(len(spans)), SHA256: hex.EncodeToString(digest[:])}

	err = s.db.Write(ctx, caller.Tenant, func(tx database.Session) error {
		old := document{ID: "d_" + strings.ToLower(rand.Text()), Mime: mime, Created: now.Unix(), Metadata: []byte("{}")}
		if _, err := tx.Get(ctx, &old, `SELECT `+documentColumns+` FROM documents WHERE tenant = $1 AND name = $2`, caller.Tenant, []byte(d.Name)); err != nil {
			return err
		}
		// What the call leaves out stays as it was.
		d.ID, d.Version, d.Seq, d.Mime, d.Metadata = old.ID, old.Version, old.Seq, old.Mime, old.Metadata
		if args.Mime != "" {
			d.Mime = mime
		}
		if !args.Metadata.IsZero() {
			d.Metadata = args.Metadata.Value
		}
		if d.SHA256 != old.SHA256 {
			d.Version++
		} else if d.Mime == old.Mime {
			_, err := tx.Exec(ctx, `UPDATE documents SET metadata = $2 WHERE id = $1`, d.ID, []byte(d.Metadata))
			return err
		}

		before, err := readTotals(ctx, tx, caller.Tenant)
		after := before.after(old, d)
		if err := cmp.Or(err, checkQuotas(caller.Plan, before, after)); err != nil {
			return err
		}
		d.Seq = after.Seq
		if err := remove(ctx, tx, caller.Tenant, old, after); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `INSERT INTO documents (id, tenant, name, version, seq, stamp, mime, bytes, passages, sha256, created_at, updated_at, metadata)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)`,
			d.ID, caller.Tenant, []byte(d.Name), d.Version, d.Seq, d.Stamp, d.Mime, d.Bytes, d.Passages, d.SHA256, old.Created*1000, now.UnixMilli(), []byte(d.Metadata)); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `INSERT INTO document_contents (document, spans, content) VALUES ($1, $2, $3)`, d.ID, storedSpans, content); err != nil {
			return err
		}
		return s.addJob(ctx, tx, caller.Tenant, now, `due_at IS NULL`)
	})
	if err == nil {
		s.noteBehind(caller.Tenant)
	}
	return putResult{d.ID, d.Version, d.Seq, d.Bytes, d.Passages}, err
}

// randomID is never zero, which stands for none.
func randomID() int64 { return mathrand.Int64N(1<<62) + 1 }

// checkQuotas lets a tenant shrink that is over a quota, after a change of plan.
func checkQuotas(p *plan.Plan, before, after totals) error {
	for _, q := range []struct {
		code          fault.Code
		quota         plan.Quota
		before, after int64
	}{
		{fault.QuotaDocs, plan.DocsMax, before.Documents, after.Documents},
		{fault.QuotaDocsBytes, plan.DocsBytesMax, before.Bytes, after.Bytes},
		{fault.QuotaExceeded, plan.DocsChunksMax, before.Passages, after.Passages},
	} {
		if q.after > q.before && q.after > p.Limits[q.quota] {
			return p.Exceeded(q.code, q.quota, q.before, fmt.Sprintf("this document would make it %d, so delete others with host.docs.delete", q.after))
		}
	}
	return nil
}

type deleteResult struct {
	ID      string `json:"id"`
	Deleted bool   `json:"deleted"`
	Seq     int64  `json:"seq"`
}

func (s *Service) delete(ctx context.Context, caller *api.Caller, args reference) (result deleteResult, err error) {
	err = s.db.Write(ctx, caller.Tenant, func(tx database.Session) error {
		var d document
		if err := args.find(ctx, tx, caller.Tenant, &d, `SELECT `+documentColumns+` FROM documents`); err != nil {
			return err
		}
		before, err := readTotals(ctx, tx, caller.Tenant)
		if err != nil {
			return err
		}
		after := before.after(d, document{})
		result = deleteResult{d.ID, true, after.Seq}
		return remove(ctx, tx, caller.Tenant, d, after)
	})
	return result, err
}
