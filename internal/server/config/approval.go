package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"mcpgate/gate/approval"
	"mcpgate/internal/yamlfile"
)

// The defaults of an endpoint's approvals.
const (
	DefaultApprovalExpires    = time.Hour
	DefaultApprovalMaxPending = 10
)

// Approval is how people approve an endpoint's calls, with the defaults filled in.
type Approval struct {
	approval.Settings
	// Keys, if set, has the keys of approvers who need not be callers.
	Keys *KeyFile
}

// approval returns nil for an endpoint that has no such section, and no override that needs approval.
func (l *loader) approval(endpoint *yamlfile.Node, e Endpoint) *Approval {
	n := endpoint.Get("approval")
	overrides := endpoint.Get("overrides").Items()
	wanted := n
	if i := slices.IndexFunc(overrides, func(o *yamlfile.Node) bool { return o.Get("approval") != nil }); i >= 0 {
		wanted = cmp.Or(n, overrides[i].Get("approval"))
	}
	if wanted == nil {
		return nil
	}

	a := &Approval{Keys: l.keyFile(n.Get("keys"))}
	if a.Keys == nil && e.Auth.Keys == nil && e.Auth.Identify == nil && e.Auth.SameAs == "" {
		wanted.Mistakef("an approver signs in with a key, and this endpoint takes none: run `mcpgate keys create NAME --file approvers.yaml`, and give the endpoint approval: {keys: approvers.yaml}")
	}
	if line, taken := l.paths[e.Path+approval.PathSuffix]; taken {
		wanted.Mistakef("the endpoint on line %d also serves %s: change one path", line, e.Path+approval.PathSuffix)
	}
	l.paths[e.Path+approval.PathSuffix] = wanted.Line

	a.URL = l.approvalURL(n.Get("url"), e)
	a.Expires = duration(n.Get("expires"), DefaultApprovalExpires)
	a.MaxPending = cmp.Or(integer(n.Get("maxPending")), DefaultApprovalMaxPending)
	a.Webhook.URL, _ = l.url(n.Get("webhook").Get("url"), "approval.webhook.url", parseServerURL)
	a.Webhook.Arguments = n.Get("webhook").Get("arguments").Bool(false)
	return a
}

// approvalURL takes the gateway's URL or the endpoint's. With OAuth, the config has the latter already.
func (l *loader) approvalURL(n *yamlfile.Node, e Endpoint) string {
	text, u := l.url(n, "approval.url", parseURL)
	if n == nil && e.Auth.OAuth != nil {
		u = e.Auth.OAuth.URL
	}
	if u != nil {
		text = u.String()
	}
	return strings.TrimSuffix(strings.TrimRight(text, "/"), e.Path)
}
