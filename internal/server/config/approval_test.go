package config

import (
	"fmt"
	"testing"

	"mcpgate/internal/testkit"
)

func TestApproval(t *testing.T) {
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "approvers.yaml", "")
	const oauth = `auth: {oauth: {issuer: "https://id.example.com", resource: "https://gw.example.com/mcp"}}`
	for settings, want := range map[string]string{
		`auth: none, overrides: [{approval: {by: "true"}}]`:                                                       "an approver signs in with a key, and this endpoint takes none",
		oauth + `, approval: {}`:                                                                                  "an approver signs in with a key, and this endpoint takes none",
		oauth + `, approval: {keys: approvers.yaml}`:                                                              "<https://gw.example.com> 1h0m0s 10",
		`auth: {keys: approvers.yaml}, overrides: [{approval: {by: "true"}}]`:                                     "<> 1h0m0s 10",
		`auth: {keys: approvers.yaml}, approval: {url: "https://a.example.com/mcp/", expires: 5m, maxPending: 2}`: "<https://a.example.com> 5m0s 2",
		`auth: {keys: approvers.yaml}, approval: {url: a.example.com}`:                                            "approval.url must be an http or https URL",
	} {
		c, err := Load(testkit.WriteFile(t, dir, "mcpgate.yaml",
			`endpoints: [{name: a, path: /mcp, sources: [{name: b, mcp: {url: "https://b.example.com"}}], `+settings+`}]`))
		got := fmt.Sprint(err)
		if err == nil {
			a := c.Endpoints[0].Approval
			got = fmt.Sprintf("<%s> %s %d", a.URL, a.Expires, a.MaxPending)
		}
		testkit.Contains(t, got, want)
	}
}
