package plan

import (
	"time"

	"mcpgate/host/fault"
)

// ExceededUntil is [Plan.Exceeded] for a quota that starts again with time.
func (p *Plan) ExceededUntil(code fault.Code, quota Quota, used int64, now, resets time.Time) *fault.Error {
	resets = resets.UTC()
	return p.Exceeded(code, quota, used, "it starts again at "+resets.Format(time.RFC3339)).
		With("resets_at", resets).With("retry_after_s", int(resets.Sub(now).Seconds())+1)
}
