package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/gate/identity"
	"mcpgate/internal/yamlfile"
)

func (l *loader) endpoint(n *yamlfile.Node) Endpoint {
	e := Endpoint{
		Name:      l.name(n.Get("name")),
		Path:      l.path(n.Get("path")),
		ShortForm: n.Get("sources") == nil,
		Search:    n.Get("list").Text() == "search",
		Sessions:  n.Get("sessions").Bool(false),
		Limits:    limits(n.Get("limits")),
		Origins:   origins(n.Get("origins")),
		Kenwea:    n.Get("dialect").Text() == "kenwea",
	}
	e.PortableNames = n.Get("names").Text() == "portable"
	e.Sources = l.sources(n)
	e.Auth = l.auth(n.Get("auth"), e.Path)
	e.Overrides = l.overrides(n, e)
	e.Listed = listed(n, e)
	e.Approval = l.approval(n, e)
	forwardKeys(n, e)
	l.fitHost(n, e)
	e.admitDocuments()
	l.setRealm(n, e)
	e.Lock, e.AuditedAttributes = l.lock(n.Get("lock"), e.Sources), l.auditedAttributes(n, e.Auth)
	checkUpstreamOAuth(n, e)
	checkNames(n, e)
	l.checkConsistency(n, e)
	return e
}

// setRealm needs none for OAuth or SPIFFE, whose ids name their issuer. A key file's holders outlive a rename of
// the endpoint. An identify route's URL and headers change too easily to name its callers, so the endpoint does.
func (l *loader) setRealm(n *yamlfile.Node, e Endpoint) {
	realm := cmp.Or(l.realms[e.Auth.SameAs], e.Name)
	if file := n.Get("auth").Get("keys").Text(); file != "" {
		realm = "keys " + filepath.Clean(file)
	}
	l.realms[e.Name] = realm
	for _, s := range e.Sources {
		if s.MCP != nil && !s.MCP.IsProcess() && e.Auth.OAuth == nil && e.Auth.SPIFFE == nil {
			s.MCP.Realm = realm
		}
	}
}

func limits(n *yamlfile.Node) (l Limits) {
	if rate := n.Get("rate"); rate != nil {
		if err := l.Rate.Set(rate.Text()); err != nil {
			rate.Mistakef("%v", err)
		}
	}
	l.InFlight, l.CallerInFlight = integer(n.Get("inFlight")), integer(n.Get("callerInFlight"))
	l.RequestBytes = requestBytes(n.Get("requestBytes"))
	return l
}

// integer returns 0 if n is absent.
func integer(n *yamlfile.Node) int {
	whole, _ := strconv.ParseFloat(string(n.JSON()), 64) // The schema has checked the number.
	return int(whole)
}

func (l *loader) name(n *yamlfile.Node) string {
	if line, taken := l.names[n.Text()]; taken {
		n.Mistakef("the name %q is already used on line %d: rename one", n.Text(), line)
	} else if n != nil {
		l.names[n.Text()] = n.Line
	}
	return n.Text()
}

var endpointPath = regexp.MustCompile(`^(/\.?[\w~-][\w.~-]*)+$`)

func (l *loader) path(n *yamlfile.Node) string {
	path := strings.TrimRight(strings.TrimSpace(n.Text()), "/")
	if !endpointPath.MatchString(path) {
		n.Mistakef("path %q must be like /mcp/v1: segments of letters, digits and -._~, each after a slash", n.Text())
		return path
	}
	l.claimPath(n, path)
	return path
}

func (l *loader) claimPath(n *yamlfile.Node, path string) {
	for _, served := range []string{path, path + "/health"} {
		if line, taken := l.paths[served]; taken {
			n.Mistakef("the endpoint on line %d also serves %s: change one path", line, served)
			break
		}
		l.paths[served] = n.Line
	}
}

func (l *loader) catalog(n *yamlfile.Node) *catalogfile.File {
	source := n.Text()
	if c, loaded := l.catalogs[source]; loaded || source == "" {
		return c
	}
	c, err := l.readCatalog(source)
	if mistakes, ok := errors.AsType[yamlfile.Mistakes](err); ok {
		l.catalogMistakes = append(l.catalogMistakes, mistakes...)
	} else if err != nil {
		n.Mistakef("catalog: %v", err)
		return nil
	}
	l.catalogs[source] = c
	return c
}

func (l *loader) readCatalog(source string) (*catalogfile.File, error) {
	if name, builtin := strings.CutPrefix(source, "builtin:"); builtin {
		return catalogfile.Builtin(name)
	}
	data, err := readFile(l.files, l.resolve(source))
	if err != nil {
		return nil, err
	}
	return catalogfile.Load(l.resolve(source), data)
}

var hostName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// origins reads a list of hosts. An entry with a scheme or a port is a mistake,
// because the gateway compares only hosts and would allow more than the entry says.
func origins(list *yamlfile.Node) []string {
	var hosts []string
	for _, n := range list.Items() {
		host := strings.Trim(strings.ToLower(n.Text()), " []")
		if _, err := netip.ParseAddr(host); err == nil || hostName.MatchString(host) {
			hosts = append(hosts, host)
			continue
		}
		if !strings.Contains(host, "://") {
			host = "//" + host
		}
		if parsed, err := url.Parse(host); err == nil && hostName.MatchString(parsed.Hostname()) {
			n.Mistakef("origins are hosts, allowed on any scheme and port: write %s for %q", parsed.Hostname(), n.Text())
		} else {
			n.Mistakef("the origin %q must be one host in ASCII, such as app.example.com, with no wildcard", n.Text())
		}
	}
	return hosts
}

// checkConsistency reports settings that are valid by themselves but conflict with each other or with the catalog.
func (l *loader) checkConsistency(n *yamlfile.Node, e Endpoint) {
	auth, anonymous := e.Auth, n.Get("auth").Text() == "none"
	if auth.SameAs != "" {
		auth.Identify, auth.Keys = l.auths[auth.SameAs].Identify, l.auths[auth.SameAs].Keys
		if auth.Identify == nil && auth.Keys == nil {
			n.Get("auth").Get("sameAs").Mistakef("sameAs must name an endpoint above this one that has auth.keys or auth.identify, and %q is none", auth.SameAs)
		}
	}
	l.auths[e.Name] = e.Auth

	if e.Sessions && (anonymous || auth.OAuth != nil || auth.SPIFFE != nil) {
		n.Get("sessions").Mistakef("a session stands for a key, and this endpoint takes none; remove sessions, or use auth.keys or auth.identify")
	}
	if i := slices.IndexFunc(e.Sources, func(s Source) bool { return s.MCP != nil }); e.Kenwea && i >= 0 {
		n.Get("dialect").Mistakef("the kenwea dialect is for REST APIs, and %q is an MCP server: remove dialect, or give that source another endpoint", e.Sources[i].Name)
	}
	// A catalog or an auth section that failed to load has been reported already.
	authLoaded := anonymous || auth.Keys != nil || auth.Identify != nil || auth.OAuth != nil || auth.SPIFFE != nil
	for i, at := range sourceNodes(n) {
		if s := e.Sources[i]; s.Catalog != nil && authLoaded {
			l.checkCatalog(n, at, s, auth)
		}
	}
}

// checkCatalog reports what the catalog of the source at n needs, and the endpoint does not provide.
// In auth, sameAs has been resolved.
func (l *loader) checkCatalog(endpoint, n *yamlfile.Node, s Source, auth Auth) {
	// An expression that reads an unmapped attribute would refuse every call.
	for _, need := range s.Catalog.Needs {
		l.warnIfNoKeyHas(auth.Keys, need.Variable, need.Attribute, s.Catalog.FileName, need.Line)
		if advice := auth.missingAttribute(need.Variable, need.Attribute); advice != "" {
			l.catalogMistake(s, need.Line, "this reads %s.%s, which the endpoint %q does not map: %s", need.Variable, need.Attribute, endpoint.Get("name").Text(), advice)
		}
	}
	for _, header := range n.Get("upstream").Get("headers").Members() {
		checkHeaderConflict(header, header.Key, s.Catalog)
	}
	checkHeaderConflict(n.Get("upstream").Get("clientAddressHeader"), s.Upstream.ClientAddressHeader, s.Catalog)
	checkHeaderConflict(n.Get("upstream").Get("callerKey"), s.Upstream.CallerKey.Header, s.Catalog)
	// Scopes that are never checked would give a false sense of protection.
	for _, tool := range s.Catalog.Tools {
		if len(tool.Scopes) > 0 && auth.OAuth == nil {
			endpoint.Get("auth").Mistakef("the tool %q has scopes, which only auth.oauth can check: use that, or remove the scopes", tool.Name)
			break
		}
	}
}

// checkHeaderConflict reports a header that is set both by the endpoint and by a tool's argument.
func checkHeaderConflict(at *yamlfile.Node, header string, c *catalogfile.File) {
	for _, tool := range c.Tools {
		if slices.ContainsFunc(tool.Headers, func(filled string) bool { return catalog.SameHeader(filled, header) }) {
			at.Mistakef("an argument of the tool %q also fills %s, and would never be sent: remove one of the two", tool.Name, header)
			return
		}
	}
}

// missingAttribute returns advice if this method never gives callers the attribute, and otherwise "".
func (a Auth) missingAttribute(variable, attribute string) (advice string) {
	var m identity.Mapping
	method := "identify"
	switch {
	case a.Keys != nil && variable == "actor":
		return "" // It is empty for a key that lacks it.
	case a.Keys != nil:
		return "a key has only actor attributes, so compare one of those, as in actor.team == \"support\""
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

// catalogMistake records a mistake once, even if several endpoints share the catalog.
func (l *loader) catalogMistake(s Source, line int, format string, args ...any) {
	mistake := yamlfile.Mistake{File: s.Catalog.FileName, Line: line, Message: fmt.Sprintf(format, args...)}
	if !slices.Contains(l.catalogMistakes, mistake) {
		l.catalogMistakes = append(l.catalogMistakes, mistake)
	}
}

// Paths returns each at which the endpoint speaks MCP. One may have the segment {key}.
func (e Endpoint) Paths() []string {
	identify := cmp.Or(e.Auth.Identify, &Identify{})
	return slices.DeleteFunc([]string{e.Path, identify.KeyPath, identify.TokenPath, identify.OAuthPath}, func(path string) bool { return path == "" })
}
