package admin

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/host/fault"
	"mcpgate/host/status"
)

const (
	// healthLifetime is how long one look at the database serves everyone who asks.
	healthLifetime = 5 * time.Second
	// maxSources bounds the list, since tenants name their own sources.
	maxSources = 100
)

// A healthReport has only db_ok if the database has failed.
type healthReport struct {
	DatabaseOK bool   `json:"db_ok"`
	Real       *int64 `json:"tenants_real,omitzero" db:"not_synthetic"`
	Synthetic  *int64 `json:"tenants_synthetic,omitzero" db:"synthetic"`
	MeterLag   *int64 `json:"meter_lag,omitzero"`
	// These are for the operator.
	SignupPaused *bool            `json:"signup_paused,omitzero" db:"paused"`
	BySource     map[string]int64 `json:"signups_by_source,omitzero"`
}

type health struct {
	Options
	mu     sync.Mutex
	latest healthReport
	readAt time.Time
}

func (h *health) serve(w http.ResponseWriter, r *http.Request) {
	_, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	ctx := context.WithoutCancel(r.Context()) // one who hangs up must not spoil the answer for others
	var report healthReport
	if h.Key.Matches(strings.TrimSpace(key)) {
		report = h.read(ctx, true)
	} else {
		report = h.cached(ctx)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if !report.DatabaseOK {
		w.Header().Set("Retry-After", strconv.Itoa(int(status.RetryAfter.Seconds())))
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.MarshalWrite(w, report, json.Deterministic(true)) // the client has gone
}

func (h *health) cached(ctx context.Context) healthReport {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.readAt) >= healthLifetime {
		h.latest = h.read(ctx, false)
		h.latest.SignupPaused, h.readAt = nil, time.Now()
	}
	return h.latest
}

func (h *health) read(ctx context.Context, withSources bool) healthReport {
	report := healthReport{DatabaseOK: true, MeterLag: new(int64)}
	_, err := h.DB.Get(ctx, &report, `SELECT count(*) FILTER (WHERE synthetic = '') AS not_synthetic, count(*) FILTER (WHERE synthetic <> '') AS synthetic,
		EXISTS (SELECT 1 FROM signup_pause) AS paused FROM tenants`)
	if err == nil {
		*report.MeterLag, err = h.MeterLag(ctx)
	}
	if err == nil && withSources {
		report.BySource, err = h.countSources(ctx)
	}
	if err != nil {
		h.Log.WarnContext(ctx, "/healthz cannot read the database", "error", fault.From(err).Cause)
		return healthReport{}
	}
	return report
}

// countSources leaves out the synthetic tenants.
func (h *health) countSources(ctx context.Context) (map[string]int64, error) {
	var rows []struct {
		Source  string `db:"named"`
		Tenants int64  `db:"tenants"`
	}
	err := h.DB.Select(ctx, &rows, `SELECT coalesce(nullif(source, ''), '(none)') AS named, count(*) AS tenants FROM tenants
		WHERE synthetic = '' GROUP BY source ORDER BY tenants DESC, source LIMIT $1`, maxSources)
	counts := map[string]int64{}
	for _, row := range rows {
		counts[row.Source] = row.Tenants
	}
	return counts, err
}
