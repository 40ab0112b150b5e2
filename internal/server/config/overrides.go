package config

import (
	"strings"
	"time"

	"mcpgate/catalog"
	"mcpgate/catalog/redact"
	"mcpgate/internal/yamlfile"
)

// Origin is the source as overrides see it.
func (s Source) Origin() catalog.Origin {
	return catalog.Origin{Name: s.Name, Prefix: s.Prefix, Trusted: s.Trusted || s.MCP == nil}
}

// overrides returns nil for an endpoint that has none, and denies nothing.
func (l *loader) overrides(endpoint *yamlfile.Node, e Endpoint) *catalog.Overrides {
	o := &catalog.Overrides{Deny: endpoint.Get("default").Text() == "deny"}
	r := overrideReader{loader: l, file: l.file, endpoint: endpoint, auth: e.Auth, knowsAuth: e.Auth != Auth{} || endpoint.Get("auth").Text() == "none"}
	if e.Auth.SameAs != "" {
		r.auth, r.knowsAuth = l.auths[e.Auth.SameAs]
	}
	for _, n := range endpoint.Get("overrides").Items() {
		o.Entries = append(o.Entries, r.entry(n))
	}
	if !o.Deny && o.Entries == nil {
		return nil
	}
	checkOverrides(endpoint, e, o)
	return o
}

// An overrideReader reads the entries of one endpoint.
type overrideReader struct {
	loader   *loader
	file     string
	endpoint *yamlfile.Node
	auth     Auth
	// knowsAuth is false if the auth section has a mistake of its own.
	knowsAuth bool
}

func (r overrideReader) entry(n *yamlfile.Node) *catalog.Override {
	o := &catalog.Override{
		File: r.file, Line: n.Line,
		Match:            matcher(n.Get("match")),
		Require:          r.condition(n.Get("require")),
		Allow:            n.Get("allow").Bool(false),
		Approver:         r.approver(n.Get("approval").Get("by")),
		Rules:            r.rules(n.Get("rules")),
		Quotas:           r.quotas(n.Get("quotas")),
		Arguments:        r.arguments(n.Get("arguments")),
		Name:             strings.TrimSpace(n.Get("name").Text()),
		Description:      strings.TrimSpace(n.Get("description").Text()),
		Write:            optionalBool(n.Get("write")),
		Idempotency:      catalog.Idempotency(n.Get("idempotency").Text()),
		Timeout:          toolTimeout(n.Get("timeout")),
		Filter:           r.filter(n),
		AuditedArguments: textsOf(n.Get("audit").Get("arguments")),
	}
	if limit := n.Get("maxResultBytes"); limit != nil {
		o.MaxResultBytes = new(integer(limit))
	}
	if !o.Allow {
		n.Get("allow").Mistakef("allow: false takes nothing away, since every entry that matches applies: to refuse everyone, write require: false")
	}
	if o.Description == "" {
		n.Get("description").Mistakef("description is blank: tell a model what the tool does and when to use it")
	}
	if fields := n.Members(); n.Kind() == '{' && (len(fields) == 0 || len(fields) == 1 && fields[0].Key == "match") {
		n.Mistakef("this override sets nothing: add a field such as require beside match, not under another dash, or remove it")
	}
	return o
}

func matcher(n *yamlfile.Node) catalog.Matcher {
	return catalog.Matcher{Tools: textsOf(n.Get("tools")), Sources: textsOf(n.Get("sources")), Tags: textsOf(n.Get("tags")), Write: optionalBool(n.Get("write"))}
}

// oneOrMore returns the items of a list, or a single text that stands for a list.
func oneOrMore(n *yamlfile.Node) []*yamlfile.Node {
	if n.Kind() == '"' {
		return []*yamlfile.Node{n}
	}
	return n.Items()
}

func textsOf(list *yamlfile.Node) (texts []string) {
	for _, n := range oneOrMore(list) {
		texts = append(texts, strings.TrimSpace(n.Written()))
	}
	return texts
}

func optionalBool(n *yamlfile.Node) *bool {
	if n == nil {
		return nil
	}
	return new(n.Bool(false))
}

func toolTimeout(n *yamlfile.Node) time.Duration {
	timeout, err := time.ParseDuration(strings.ReplaceAll(n.Text(), " ", ""))
	if err != nil || !catalog.ValidTimeout(timeout) {
		n.Mistakef("timeout %s must be a time with its unit, such as 500ms, 30s or 2m, and at most 10m", n.JSON())
	}
	return timeout
}

// celOf returns an expression as it was typed, so that YAML's true and 7 are CEL's.
func celOf(n *yamlfile.Node) string {
	if kind := n.Kind(); kind == 't' || kind == 'f' {
		return string(n.JSON())
	}
	return strings.TrimSpace(n.Written())
}

func (r overrideReader) condition(n *yamlfile.Node) *catalog.Condition {
	if n == nil {
		return nil
	}
	c, err := catalog.NewCondition(celOf(n))
	if err != nil {
		n.Mistakef("%s: %v", n.Key, err)
		return nil
	}
	r.checkAttributes(n, c.Attributes())
	return c
}

// approver reads a rule on the person who approves. With approval.keys, that person has a key of another file.
func (r overrideReader) approver(n *yamlfile.Node) *catalog.Condition {
	r.knowsAuth = r.knowsAuth && r.endpoint.Get("approval").Get("keys") == nil
	return r.condition(n)
}

func (r overrideReader) checkAttributes(n *yamlfile.Node, attributes []catalog.Attribute) {
	for _, a := range attributes {
		if r.knowsAuth {
			r.loader.warnIfNoKeyHas(r.auth.Keys, a.Variable, a.Name, r.file, n.Line)
		}
		if advice := r.auth.missingAttribute(a.Variable, a.Name); r.knowsAuth && advice != "" {
			n.Mistakef("this reads %s.%s, which the endpoint's auth does not supply: %s", a.Variable, a.Name, advice)
		}
	}
}

// rules returns none if one has a mistake, so that an index in the result is one in the file.
func (r overrideReader) rules(list *yamlfile.Node) (rules []*catalog.CompiledRule) {
	for _, n := range list.Items() {
		require := n.Get("require")
		rule, err := catalog.CompileRule(catalog.Rule{Require: celOf(require), Error: n.Get("error").Text(), Detail: n.Get("detail").Text()})
		if err != nil {
			require.Mistakef("require: %v", err)
			continue
		}
		r.checkAttributes(require, rule.Attributes())
		rules = append(rules, rule)
	}
	if len(rules) < len(list.Items()) {
		return nil
	}
	return rules
}

func (r overrideReader) quotas(list *yamlfile.Node) (quotas []catalog.Quota) {
	for _, n := range list.Items() {
		quota := catalog.Quota{Per: catalog.Scope(n.Get("per").Text())}
		if err := quota.Rate.Set(n.Get("rate").Text()); err != nil {
			n.Get("rate").Mistakef("%v", err)
		}
		if err := quota.Per.Check(); err != nil {
			n.Get("per").Mistakef("%v", err)
		} else if name, ok := quota.Per.Attribute(); ok {
			r.checkAttributes(n.Get("per"), []catalog.Attribute{{Variable: "actor", Name: name}})
		}
		quotas = append(quotas, quota)
	}
	return quotas
}

func (r overrideReader) arguments(values *yamlfile.Node) (arguments []*catalog.FixedArgument) {
	for _, n := range values.Members() {
		argument, err := catalog.NewFixedArgument(n.Key, celOf(n))
		if err != nil {
			n.Mistakef("%s: %v", n.Key, err)
			continue
		}
		r.checkAttributes(n, argument.Attributes())
		arguments = append(arguments, argument)
	}
	return arguments
}

func (r overrideReader) filter(entry *yamlfile.Node) *catalog.Filter {
	if entry.Get("hide") == nil && entry.Get("keep") == nil {
		refuse(entry, "without hide or keep, since it limits only those: to limit who may call, write require", "when", "unless")
		return nil
	}
	return &catalog.Filter{
		Hide: jsonPaths(entry.Get("hide")), Keep: jsonPaths(entry.Get("keep")),
		When: r.condition(entry.Get("when")), Unless: r.condition(entry.Get("unless")),
	}
}

func jsonPaths(list *yamlfile.Node) (paths []*redact.Path) {
	for _, n := range oneOrMore(list) {
		if path, err := redact.Parse(strings.TrimSpace(n.Text())); err != nil {
			n.Mistakef("%v", err)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}
