package config

import (
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/jsontree"
	"mcpgate/internal/printable"
	"mcpgate/internal/yamlfile"
	"mcpgate/mcpcore"
)

// hidden stands for a value that may hold a secret.
const hidden = printable.Hidden

// shownFields lists the only values that [Config.Show] gives, so a new field is hidden until it is
// added here. A path is within an endpoint or a source, * is any member, and a list adds no step.
var shownFields = []struct {
	paths string
	show  func(text string) string
}{
	{`name path catalog list listed names sessions origins dialect default lock audit.actor
	limits.rate limits.inFlight limits.callerInFlight limits.requestBytes
	prefix forwardKey trusted upstream upstream.caFile upstream.clientAddressHeader
	mcp.caFile mcp.clientAddressHeader mcp.dir mcp.shared mcp.maxProcesses mcp.idleTimeout mcp.timeout mcp.acceptUnlisted
	mcp mcp.package mcp.bin mcp.record mcp.public mcp.argumentChecks
	auth auth.keys auth.sameAs auth.spiffe.allow
	auth.identify.source auth.identify.caFile auth.identify.forwardKey
	upstream.callerKey upstream.callerKey.* mcp.callerKey mcp.callerKey.* auth.identify.callerKey auth.identify.callerKey.*
	auth.identify.refusesWith auth.identify.anonymousId auth.identify.quoteRefusals auth.identify.keyArgument auth.identify.keyPath auth.identify.delegatedKey
	auth.identify.actor.* auth.identify.policy.* auth.identify.policy.*.at auth.identify.policy.*.has
	auth.oauth.audience auth.oauth.caFile auth.oauth.scopes auth.oauth.requireAudience auth.oauth.clients
	auth.oauth.scopePrefix auth.oauth.rolesAsScopes auth.oauth.implies.*
	auth.oauth.actor.* auth.oauth.policy.* auth.oauth.policy.*.at auth.oauth.policy.*.has
	upstream.oauth.grant upstream.oauth.scopes upstream.oauth.audience upstream.oauth.caFile
	mcp.oauth.grant mcp.oauth.scopes mcp.oauth.audience mcp.oauth.caFile
	approval.keys approval.expires approval.maxPending approval.webhook.arguments
	overrides.match.tools overrides.match.sources overrides.match.tags overrides.match.write
	overrides.require overrides.allow overrides.rules.require overrides.rules.error overrides.rules.detail
	overrides.quotas.per overrides.quotas.rate overrides.idempotency overrides.timeout overrides.description
	overrides.name overrides.write overrides.hide overrides.keep overrides.when overrides.unless
	overrides.maxResultBytes overrides.approval.by overrides.audit.arguments`, nil},
	{`upstream.url mcp.url auth.identify.url auth.oauth.issuer auth.oauth.resource auth.oauth.jwksUrl approval.url
	auth.oauth.issuerAliases auth.oauth.introspection.url upstream.oauth.tokenUrl upstream.oauth.resource mcp.oauth.tokenUrl mcp.oauth.resource`, showOrigin},
	{`auth.identify.path`, withoutQuery},
}

// Show returns the endpoints as they are written, without secrets. It starts from
// the file's text and not from what was loaded, so no variable has been expanded.
func (c *Config) Show() jsontext.Value {
	return show(c.written.Get("endpoints"), nil)
}

func show(n *yamlfile.Node, path []string) jsontext.Value {
	switch n.Kind() {
	case '{':
		var object mcpcore.Object
		for _, member := range n.Members() {
			inner := slices.Concat(path, []string{member.Key})
			if len(path) == 0 && member.Key == "sources" {
				inner = nil
			}
			object.Add(member.Key, show(member, inner))
		}
		return object.JSON()
	case '[':
		var items []jsontext.Value
		for _, item := range n.Items() {
			items = append(items, show(item, path))
		}
		return mcpcore.Array(items)
	}
	for _, fields := range shownFields {
		for pattern := range strings.FieldsSeq(fields.paths) {
			switch {
			case !pathMatches(pattern, path):
			case fields.show == nil:
				return n.JSON()
			default:
				return jsontree.Encode(fields.show(n.Text()))
			}
		}
	}
	return jsontree.Encode(hidden)
}

func pathMatches(pattern string, path []string) bool {
	steps := strings.Split(pattern, ".")
	if len(steps) != len(path) {
		return false
	}
	for i, step := range steps {
		if step != "*" && step != path[i] {
			return false
		}
	}
	return true
}

// showOrigin gives a URL's scheme and host, or the name of the variable that holds it.
func showOrigin(text string) string {
	if variableName.MatchString(text) {
		return text
	}
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || u.Host == "":
		return hidden
	case strings.Trim(u.Path, "/") == "" && u.RawQuery == "":
		return u.Scheme + "://" + u.Host
	}
	return u.Scheme + "://" + u.Host + "/" + hidden
}

func withoutQuery(path string) string {
	if start, _, found := strings.Cut(path, "?"); found {
		return start + "?" + hidden
	}
	return path
}
