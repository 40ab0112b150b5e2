package diff

import (
	"path/filepath"
	"time"

	"mcpgate/internal/server/config"
)

func judgeApprovalExpiry(s scope, before, after any) {
	if old, now := as[time.Duration](before), as[time.Duration](after); now > old {
		s.add(Looser, "an approval now holds for %s, not %s", now, old)
	} else {
		s.add(Review, "requests now expire after %s, not %s", now, old)
	}
}

// normalizeApproval fills in the defaults, so that adding the section changes only what it sets.
func normalizeApproval(s settings, a *config.Approval) {
	s["expires"], s["maxPending"] = config.DefaultApprovalExpires, config.DefaultApprovalMaxPending
	webhook := group(s, "webhook")
	webhook["arguments"] = a != nil && a.Webhook.Arguments
	if a == nil {
		return
	}
	s["expires"], s["maxPending"] = a.Expires, a.MaxPending
	if s["url"] != nil {
		s["url"] = normalizeURL(a.URL)
	}
	if s["keys"] != nil {
		s["keys"] = filepath.Clean(as[string](s["keys"]))
	}
}
