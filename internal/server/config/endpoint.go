package config

import (
	"fmt"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/gate/identity"
	"mcpgate/internal/yamlfile"
)

// checkFit reports parts of an endpoint that are each right, and wrong together.
func (l *loader) checkFit(n *yamlfile.Node, e Endpoint) {
	auth, anonymous := e.Auth, n.Get("auth").Text() == "none"
	if auth.SameAs != "" {
		if auth.Identify = l.identifies[auth.SameAs]; auth.Identify == nil {
			n.Get("auth").Get("sameAs").Mistakef("sameAs must name an endpoint above this one that has auth.identify, and %q is none", auth.SameAs)
		}
	}
	l.identifies[e.Name] = e.Auth.Identify

	if e.Sessions && (anonymous || auth.OAuth != nil || auth.SPIFFE != nil) {
		n.Get("sessions").Mistakef("a session stands for a key, and this endpoint takes none; remove sessions, or use auth.identify")
	}
	for _, header := range n.Get("upstream").Get("headers").Members() {
		if e.ForwardsKey() && strings.EqualFold(header.Key, "Authorization") {
			header.Mistakef("with auth.identify, Authorization carries the caller's key: send this secret in another header, or set forwardKey: false")
		}
	}
	if id := e.Auth.Identify; e.Upstream.Notary && id != nil && id.Path != "" {
		n.Get("auth").Mistakef("the notary has no route that identifies callers: write auth: none, or auth: {sameAs: ENDPOINT}")
	}
	if e.Catalog == nil || !anonymous && auth.Identify == nil && auth.OAuth == nil && auth.SPIFFE == nil {
		return // already reported
	}
	// An expression that reads what is never learnt would refuse every call.
	for _, need := range e.Catalog.Needs {
		if advice := auth.lacks(need.Variable, need.Attribute); advice != "" {
			l.catalogMistake(e, need.Line, "this reads %s.%s, which the endpoint %q does not map: %s", need.Variable, need.Attribute, e.Name, advice)
		}
	}
	for _, header := range n.Get("upstream").Get("headers").Members() {
		checkUnfilled(header, header.Key, e.Catalog)
	}
	checkUnfilled(n.Get("upstream").Get("clientAddressHeader"), e.Upstream.ClientAddressHeader, e.Catalog)
	// Scopes that nothing checks would only look like a gate.
	for _, tool := range e.Catalog.Tools {
		if len(tool.Scopes) > 0 && auth.OAuth == nil {
			n.Get("auth").Mistakef("the tool %q has scopes, which only auth.oauth can check: use that, or remove the scopes", tool.Name)
			break
		}
	}
}

// checkUnfilled reports a header of the endpoint's that an argument fills too.
func checkUnfilled(at *yamlfile.Node, header string, c *catalogfile.File) {
	for _, tool := range c.Tools {
		if slices.ContainsFunc(tool.Headers, func(filled string) bool { return catalog.SameHeader(filled, header) }) {
			at.Mistakef("an argument of the tool %q also fills %s, and would never be sent: remove one of the two", tool.Name, header)
			return
		}
	}
}

// lacks says what to do if callers never have an attribute.
func (a Auth) lacks(variable, attribute string) (advice string) {
	var m identity.Mapping
	method := "identify"
	switch {
	case a.SPIFFE != nil && variable == "actor" && slices.Contains(identity.WorkloadAttributes, attribute):
		return ""
	case a.SPIFFE != nil:
		return "a workload has only actor." + strings.Join(identity.WorkloadAttributes, ", actor.")
	case a.OAuth != nil:
		m, method = a.OAuth.Mapping, "oauth"
	case a.Identify != nil:
		m = a.Identify.Mapping
	}
	if variable == "actor" && m.Actor[attribute] != nil || variable == "policy" && m.Policy[attribute].Path != nil {
		return ""
	}
	return "add it under auth." + method + "." + variable
}

func (l *loader) catalogMistake(e Endpoint, line int, format string, args ...any) {
	if mistake := (yamlfile.Mistake{File: e.Catalog.FileName, Line: line, Message: fmt.Sprintf(format, args...)}); !slices.Contains(l.inCatalog, mistake) {
		l.inCatalog = append(l.inCatalog, mistake)
	}
}
