package config

import (
	"cmp"
	"crypto/x509"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"mcpgate/gate"
	"mcpgate/gate/identity"
	"mcpgate/gate/upstream"
	"mcpgate/host/api"
	"mcpgate/internal/certs"
	"mcpgate/internal/yamlfile"
)

// Auth is how an endpoint authenticates callers. At most one field is set. With none, all callers are anonymous.
type Auth struct {
	Keys     *KeyFile
	Identify *Identify
	OAuth    *OAuth
	SPIFFE   *identity.SPIFFE
	// SameAs names an earlier endpoint whose authentication this one reuses.
	// Callers' keys are not sent to this endpoint's upstream.
	SameAs string
}

// Identify is an HTTP route that returns the owner of a key.
type Identify struct {
	// Exactly one is set: Path for a route of the upstream, or URL for a route of another service.
	Path, URL string
	// Source names the source whose upstream serves Path. It is set whenever Path is.
	Source string
	// Roots verify the other service. They are nil for the system's authorities.
	Roots *x509.CertPool
	// ForwardKey is that of the source which serves Path. With URL, it is that of a short form's source.
	ForwardKey bool
	// Headers are sent with each identify request that does not get the upstream's headers. Their values are secrets.
	Headers map[string]string
	// CallerKey is where the route wants the key. With Path, the default is that of the upstream.
	CallerKey upstream.KeyPlace
	// RefusesWith, AnonymousID and QuoteRefusals are those of [identity.Route].
	RefusesWith   int
	AnonymousID   string
	QuoteRefusals bool
	// DelegatedKey is that of [identity.Route].
	DelegatedKey []string
	// These are those of [gate.Endpoint]. Only the host has the last two.
	KeyArgument, KeyPath, TokenPath, OAuthPath string
	// Hosted is set if the route is the host's.
	Hosted bool
	identity.Mapping
}

func (l *loader) auth(n *yamlfile.Node, path string) Auth {
	if n.Text() == "host" {
		id := hostIdentify(path)
		l.claimPath(n, id.KeyPath)
		l.claimPath(n, id.TokenPath)
		if !l.hasLogin { // a token is for one resource
			id.OAuthPath, l.hasLogin = api.LoginPath, true
			l.claimPath(n, id.OAuthPath)
		}
		return Auth{Identify: id}
	}
	return Auth{
		Keys:     l.keyFile(n.Get("keys")),
		Identify: l.identify(n.Get("identify")),
		OAuth:    l.oauth(n.Get("oauth"), path),
		SPIFFE:   spiffe(n.Get("spiffe")),
		SameAs:   n.Get("sameAs").Text(),
	}
}

func (l *loader) identify(n *yamlfile.Node) *Identify {
	if n == nil {
		return nil
	}
	path, serviceURL := n.Get("path"), n.Get("url")
	id := &Identify{Path: path.Text(), Source: n.Get("source").Text(), ForwardKey: n.Get("forwardKey").Bool(serviceURL == nil), Mapping: mapping(n)}
	if (path == nil) == (serviceURL == nil) {
		n.Mistakef("identify needs either path, for a route of the upstream, or url, for one of another service")
	}
	if parsed, err := url.Parse(id.Path); err != nil || !strings.HasPrefix(id.Path, "/") || parsed.EscapedPath() != id.Path {
		path.Mistakef("identify.path must be a path below upstream.url, such as /whoami, with no query")
	}
	var service *url.URL
	id.URL, service = l.url(serviceURL, "identify.url", parseURL)
	switch ca := n.Get("caFile"); {
	case serviceURL == nil:
		ca.Mistakef("identify.path is reached as the upstream is: set upstream.caFile instead")
	case service != nil && service.Scheme != "https":
		ca.Mistakef("caFile has no effect on an http URL: use https, or remove caFile")
	default:
		_, id.Roots = l.caFile(ca, certs.CheckComplete)
	}
	id.Headers, id.CallerKey = l.headers(n.Get("headers"), map[string]bool{}), CallerKey(n.Get("callerKey"))
	id.RefusesWith, id.AnonymousID = integer(n.Get("refusesWith")), n.Get("anonymousId").Written()
	id.QuoteRefusals, id.KeyArgument, id.KeyPath = n.Get("quoteRefusals").Bool(false), keyArgument(n.Get("keyArgument")), l.keyPath(n.Get("keyPath"))
	if at := n.Get("delegatedKey"); at != nil {
		id.DelegatedKey = fieldPath(at)
	}
	return id
}

func keyArgument(n *yamlfile.Node) string {
	name := strings.TrimSpace(n.Text())
	if slices.Contains([]string{"idempotencyKey", "_meta", "name", "arguments", "query"}, name) {
		n.Mistakef("the gateway has another use for the argument %s: choose a name such as api_key", name)
	}
	return name
}

func (l *loader) keyPath(n *yamlfile.Node) string {
	if n == nil {
		return ""
	}
	path := strings.TrimRight(strings.TrimSpace(n.Text()), "/")
	if !strings.Contains(path+"/", "/"+gate.KeySegment+"/") || !endpointPath.MatchString(strings.Replace(path, gate.KeySegment, "key", 1)) {
		n.Mistakef("keyPath %q must be a path of which one whole segment is {key}, such as /u/{key}/mcp", n.Text())
	}
	l.claimPath(n, path)
	return path
}

func spiffe(n *yamlfile.Node) *identity.SPIFFE {
	if n == nil {
		return nil
	}
	s := &identity.SPIFFE{}
	for _, item := range n.Get("allow").Items() {
		pattern := strings.TrimSpace(item.Text())
		prefix, wildcard := strings.CutSuffix(pattern, "/*")
		id, err := spiffeid.FromString(prefix)
		if err != nil || (id.Path() == "" && !wildcard) {
			item.Mistakef("%q must be a workload's id, such as spiffe://cluster.local/ns/shop/sa/agent, or end in /* for all below it", pattern)
		}
		s.Allow = append(s.Allow, pattern)
	}
	return s
}

// attributeName is strict because an actor attribute's name becomes part of a header name.
var attributeName = regexp.MustCompile(`^[A-Za-z]\w*$`)

func mapping(n *yamlfile.Node) identity.Mapping {
	m := identity.Mapping{Actor: map[string][]string{}, Policy: map[string]identity.Test{}}
	taken := map[string]bool{}
	for _, attribute := range n.Get("actor").Members() {
		if !attributeName.MatchString(attribute.Key) || taken[strings.ToLower(attribute.Key)] {
			attribute.Mistakef("the attribute %q must be a name of letters, digits and underscores that differs from the others in more than case", attribute.Key)
		}
		m.Actor[attribute.Key] = fieldPath(attribute)
		taken[strings.ToLower(attribute.Key)] = true
	}
	for _, attribute := range n.Get("policy").Members() {
		m.Policy[attribute.Key] = identity.Test{Path: fieldPath(cmp.Or(attribute.Get("at"), attribute)), Has: attribute.Get("has").Text()}
	}
	return m
}

// fieldPath reads a dotted path, or a list of names, which may then contain dots.
func fieldPath(n *yamlfile.Node) (path []string) {
	if n.Kind() != '[' {
		return strings.Split(n.Text(), ".")
	}
	for _, step := range n.Items() {
		path = append(path, step.Text())
	}
	return path
}
