package account

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/fault"
)

// downloadable has the export $1, as e, while it is whole and has not expired at $2. A tenant may export, offboard, and then download.
const downloadable = `exports e JOIN tenants t ON t.id = e.tenant
	AND e.id = $1 AND e.bytes IS NOT NULL AND e.expires_at > $2 AND t.disabled_reason IN ('', 'self_offboard')`

func (s *Service) download(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	id, ok := s.o.Secrets.Verify(exportTool, r.PathValue("token"))
	if !ok {
		http.Error(w, "This is not the link of an export. Copy the whole download_url.", http.StatusNotFound)
		return
	}
	var export struct {
		Tenant string `db:"tenant"`
		Bytes  int64  `db:"bytes"`
	}
	switch found, err := s.db.Get(r.Context(), &export, `SELECT e.tenant, e.bytes FROM `+downloadable, id, time.Now().UnixMilli()); {
	case err != nil:
		header.Set("Retry-After", "5")
		http.Error(w, fault.From(err).Detail, http.StatusServiceUnavailable)
		return
	case !found:
		http.Error(w, "This export has expired, or its tenant is disabled or erased. host.export makes another.", http.StatusGone)
		return
	}
	if strings.Contains(r.Header.Get("Range"), ",") { // each of many small ranges would cost a whole chunk
		r.Header.Del("Range")
	}
	header.Set("Content-Type", "application/gzip")
	header.Set("Content-Disposition", `attachment; filename="`+archiveName(export.Tenant)+`"`)
	header.Set("ETag", `"`+id+`"`)
	chunks := &chunkReader{ctx: r.Context(), db: s.db, id: id, began: time.Now(), number: -1}
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(chunks, 0, export.Bytes))
}

// A chunkReader holds one chunk of an archive at a time. It fails as soon as the tenant is marked for erasing.
type chunkReader struct {
	ctx   context.Context
	db    *database.DB
	id    string
	began time.Time

	number  int64
	content []byte
}

func (r *chunkReader) ReadAt(into []byte, offset int64) (read int, _ error) {
	for read < len(into) {
		at := offset + int64(read)
		if number := at / chunkBytes; number != r.number {
			found, err := r.db.Get(r.ctx, &r.content, `SELECT c.content FROM `+downloadable+` JOIN export_chunks c ON c.export_id = e.id AND c.number = $3`, r.id, r.began.UnixMilli(), number)
			if !found {
				return read, cmp.Or(err, io.ErrUnexpectedEOF)
			}
			r.number = number
		}
		if at%chunkBytes >= int64(len(r.content)) {
			return read, io.EOF
		}
		read += copy(into[read:], r.content[at%chunkBytes:])
	}
	return read, nil
}
