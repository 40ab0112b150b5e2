package account

import (
	"context"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/host/run"
)

const (
	exportTool     = "host.export"
	exportLifetime = 24 * time.Hour
	// maxExports is how many a tenant may start within that time, which bounds both the work and the stored archives.
	maxExports = 5
	// chunkBytes is the size of every chunk of an archive but the last.
	chunkBytes = 256 << 10
)

func (s *Service) startExport(ctx context.Context, caller *api.Caller, _ struct{}) (run.Queued, error) {
	if err := needTenant(caller); err != nil {
		return run.Queued{}, err
	}
	var expiries []int64
	now := time.Now()
	if err := s.db.Select(ctx, &expiries, `SELECT expires_at FROM exports WHERE tenant = $1 AND expires_at > $2 ORDER BY expires_at`, caller.Tenant, now.UnixMilli()); err != nil {
		return run.Queued{}, err
	}
	if len(expiries) >= maxExports {
		wait := (expiries[0]-now.UnixMilli())/1000 + 1
		return run.Queued{}, fault.RateLimited.Errorf("you have made %d exports in a day, whose links host.runs.list and host.runs.get still give; try again in %d seconds", maxExports, wait).
			With("retry_after_s", wait)
	}
	return s.o.Runs.Start(ctx, caller, exportTool)
}

// exported is a run's result. It is stored without its URL, which is a credential.
type exported struct {
	DownloadURL string `json:"download_url,omitzero"`
	Bytes       int64  `json:"size_bytes"`
	Expires     int64  `json:"expires_unix"`
}

func (s *Service) showExport(tenant, id string, stored jsontext.Value) (any, error) {
	var result exported
	err := json.Unmarshal(stored, &result)
	result.DownloadURL = s.o.PublicURL + "/export/" + s.o.Secrets.Sign(exportTool, id) + "/" + archiveName(tenant)
	return result, err
}

func archiveName(tenant string) string { return tenant + ".tar.gz" }

func (s *Service) export(ctx context.Context, caller *api.Caller, id string) (any, error) {
	change := func(statement string, args ...any) error {
		return s.db.Write(ctx, caller.Tenant, func(tx database.Session) error {
			_, err := tx.Exec(ctx, statement, args...)
			return err
		})
	}
	if err := change(`INSERT INTO exports (id, tenant, expires_at) VALUES ($1, $2, $3)`, id, caller.Tenant, time.Now().Add(exportLifetime).UnixMilli()); err != nil {
		return nil, err
	}
	chunks := &chunkWriter{ctx: ctx, db: s.db, id: id, plan: caller.Plan}
	err := s.pack(ctx, caller.Tenant, chunks)
	if err == nil {
		err = chunks.flush()
	}
	if err != nil {
		_ = s.db.Purge(ctx, id, "export_chunks", "export_id = $1", id) // or else they go when it expires
		return nil, err
	}
	expires := time.Now().Add(exportLifetime)
	return exported{Bytes: chunks.total, Expires: expires.Unix()}, change(`UPDATE exports SET bytes = $2, expires_at = $3 WHERE id = $1`, id, chunks.total, expires.UnixMilli())
}

// pack is no snapshot: a tenant may go on working meanwhile.
func (s *Service) pack(ctx context.Context, tenant string, to io.Writer) error {
	files, usage := newArchive(to), map[plan.Quota]int64{}
	for _, part := range s.o.Parts.All {
		if part.Export != nil {
			if err := part.Export(ctx, tenant, files); err != nil {
				return err
			}
		}
	}
	uses, err := s.o.Parts.Usage(ctx, tenant)
	if err != nil {
		return err
	}
	for _, use := range uses {
		usage[use.Quota] = use.Used
	}
	if err := files.AddJSON("quotas_used.json", usage); err != nil {
		return err
	}
	return files.finish(tenant)
}

// A chunkWriter stores an archive as it is made, and stops at the plan's limit.
type chunkWriter struct {
	ctx  context.Context
	db   *database.DB
	id   string
	plan *plan.Plan

	pending       []byte
	stored, total int64
}

func (w *chunkWriter) Write(content []byte) (int, error) {
	if w.total += int64(len(content)); w.total > w.plan.Limits[plan.ExportBytesMax] {
		return 0, w.plan.Exceeded(fault.ExportTooLarge, plan.ExportBytesMax, w.total, "the compressed archive would be larger, so delete documents or tables that you do not need")
	}
	for rest := content; len(rest) > 0; {
		taken := min(len(rest), chunkBytes-len(w.pending))
		if w.pending, rest = append(w.pending, rest[:taken]...), rest[taken:]; len(w.pending) == chunkBytes {
			if err := w.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(content), nil
}

// flush does not wait for the disk, since the write that completes the export does.
func (w *chunkWriter) flush() error {
	if len(w.pending) == 0 {
		return nil
	}
	err := w.db.WriteUnsynced(w.ctx, w.id, func(tx database.Session) error {
		_, err := tx.Exec(w.ctx, `INSERT INTO export_chunks (export_id, number, content) VALUES ($1, $2, $3)`, w.id, w.stored, w.pending)
		return err
	})
	w.pending, w.stored = w.pending[:0], w.stored+1
	return err
}

func (s *Service) pruneExports(ctx context.Context, now time.Time) error {
	if due, err := s.db.Get(ctx, new(int), `SELECT 1 FROM exports WHERE expires_at <= $1 LIMIT 1`, now.UnixMilli()); !due {
		return err
	}
	return s.db.Purge(ctx, "exports", "exports", "expires_at <= $1", now.UnixMilli())
}
