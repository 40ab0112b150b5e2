package document

import (
	"context"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/plan"
)

// The modes of search.
const (
	lexical  = "lexical"
	hybrid   = "hybrid"
	fallback = "lexical-fallback"
)

type indexStatus struct {
	Mode     string `json:"mode"`
	Lag      int64  `json:"lag_seconds"`
	Pending  int64  `json:"pending_documents"`
	Passages int64  `json:"chunks"`
	Error    string `json:"error,omitzero"`
}

// describeIndex counts only vectors as pending, since a search by words has every document by the time it answers.
func (s *Service) describeIndex(ctx context.Context, t target) (indexStatus, error) {
	status, p := indexStatus{Mode: lexical, Passages: t.totals.Passages}, t.provider
	if !p.exists() {
		return status, nil
	}
	var pending struct {
		Count  int64 `db:"documents"`
		Oldest int64 `db:"oldest"`
	}
	_, err := s.db.Get(ctx, &pending, `SELECT count(*) AS documents, coalesce(min(updated_at), 0) AS oldest FROM documents WHERE tenant = $1 AND seq >= $2 AND passages > 0`, t.tenant, p.Seq)
	if status.Mode, status.Pending = hybrid, pending.Count; pending.Count > 0 {
		status.Lag = max(0, time.Now().UnixMilli()-max(pending.Oldest, p.ConfiguredAt)) / 1000
		if p.Failure != "" {
			status.Mode, status.Error = fallback, p.Failure
		}
	}
	return status, err
}

// addCopyLag counts in what this replica's copy lacks, and has that catch up.
func (s *Service) addCopyLag(ctx context.Context, tenant string, status *indexStatus) error {
	var pending int64
	_, err := s.db.Get(ctx, &pending, `SELECT count(*) FROM documents WHERE tenant = $1 AND seq > $2 AND passages > 0`, tenant, s.copies.reached(tenant))
	if pending > 0 { // both counts are of the latest documents, so the larger includes the other
		status.Pending, status.Lag = max(status.Pending, pending), max(status.Lag, int64(time.Since(s.noteBehind(tenant)).Seconds()))
	}
	return err
}

type quota struct {
	Documents int64 `json:"documents_max"`
	Bytes     int64 `json:"bytes_max"`
	Passages  int64 `json:"chunks_max"`
}

type statusResult struct {
	Documents int64       `json:"documents"`
	Bytes     int64       `json:"bytes"`
	Quota     quota       `json:"quota"`
	Index     indexStatus `json:"index"`
}

func (s *Service) status(ctx context.Context, caller *api.Caller, _ struct{}) (statusResult, error) {
	t, err := s.readTarget(ctx, caller.Tenant)
	if err != nil {
		return statusResult{}, err
	}
	status, err := s.describeIndex(ctx, t)
	if err == nil {
		err = s.addCopyLag(ctx, caller.Tenant, &status)
	}
	limits := caller.Plan.Limits
	return statusResult{t.totals.Documents, t.totals.Bytes, quota{limits[plan.DocsMax], limits[plan.DocsBytesMax], limits[plan.DocsChunksMax]}, status}, err
}
