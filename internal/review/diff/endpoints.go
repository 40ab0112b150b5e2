package diff

import (
	"strings"

	"mcpgate/catalog"
	"mcpgate/internal/review"
)

// No finding here shows a URL, a header's value, a command, its environment or the
// value of an unknown field, since any of those may hold a secret.
var (
	authorityChanged   = withoutValues(Looser, "another authority now vouches for callers")
	credentialsInvalid = withoutValues(Breaking, "the credentials that callers hold may no longer work")
	keyMoved           = withValues(Review, "callers' keys are sent in another form, and of the two only the new one is taken beside Bearer")
	remapped           = eachEntry(withoutValues(Review, "the rules see another value for this attribute"))
	headersChanged     = entries(withoutValues(Review, "is now sent"), withoutValues(Review, "is no longer sent"), withoutValues(Review, "has another value"))
)

var fileJudges = judges{"envFile": withValues(Review, "any variable may now have another value")}

var endpointJudges = judges{
	"name":    withValues(Review, "a new name starts with no sessions or limits, and keeps its idempotency records only if its path, upstream and auth are unchanged"),
	"path":    withValues(Breaking, "clients must connect to another path"),
	"dialect": toggle(withValues(Review, "some clients get another form of error"), withValues(Breaking, "clients of this dialect are no longer understood")),
	"origins": members(equal, withValues(Looser, "pages on more hosts may call"), withValues(Breaking, "pages on these hosts may no longer call")),
	"sessions": toggle(
		withoutValues(Looser, "a session id alone may now read"),
		withoutValues(Breaking, "a caller with only a session is now refused")),

	"default": toggle(
		withoutValues(Breaking, "is now deny, so only what an override grants is served"),
		withoutValues(Looser, "is now allow, so what no override grants is served to every caller")),

	"limits.rate":           judgeRate,
	"limits.inFlight":       judgeCap,
	"limits.callerInFlight": judgeCap,
	"limits.requestBytes":   judgeCap,

	"list": toggle(
		withoutValues(Review, "tools are now found by search: they leave the list but can still be called, and a host that approves each tool sees only call_tool"),
		withoutValues(Breaking, "search_tools and call_tool are removed, and every tool is listed")),
	"names": withoutValues(Review, "tools with dots in their names are listed in the other spelling, which a host takes for new tools; both can be called"),
	"listed": members(catalog.Match,
		withValues(Note, "these tools now stay listed"),
		withValues(Review, "these no longer keep tools listed; the tools can still be called")),

	"lock":        judgeLock,
	"audit.actor": members(equal, withValues(Note, "audit lines now have these attributes"), withValues(Review, "audit lines no longer have these attributes")),

	"approval.url":         withoutValues(Review, "approvers are sent to another address, where they type their keys"),
	"approval.keys":        toggle(withValues(Looser, "the holders of other keys may now approve"), withValues(Review, "the holders of these keys may no longer approve")),
	"approval.webhook.url": toggle(withoutValues(Review, "requests are announced to another service"), withoutValues(Review, "requests are no longer announced")),
	"approval.webhook.arguments": toggle(
		withoutValues(Looser, "the webhook's service now sees the arguments of calls"),
		withoutValues(Note, "announcements no longer show the arguments")),
	"approval.maxPending": judgeCap,
	"approval.expires":    judgeApprovalExpiry,

	"auth.keys":                 withValues(Review, "the keys are read from another file"),
	"auth.sameAs":               all(authorityChanged, credentialsInvalid),
	"auth.identify.path":        authorityChanged,
	"auth.identify.url":         authorityChanged,
	"auth.identify.headers":     headersChanged,
	"auth.identify.callerKey":   keyMoved,
	"auth.identify.refusesWith": withValues(Review, "another response now counts as an unknown key"),
	"auth.identify.anonymousId": withValues(Looser, "a caller with the former id is no longer refused"),
	"auth.identify.keyArgument": judgeKeyPlace("a key may now come in an argument, and so pass through a model"),
	"auth.identify.keyPath":     judgeKeyPlace("a key may now come in the URL, which proxies in front may log"),
	"auth.identify.quoteRefusals": toggle(
		withoutValues(Looser, "callers now see what the route says of a key that it refuses"),
		withoutValues(Breaking, "a refused key no longer gets the route's own error")),
	"auth.identify.delegatedKey": withValues(Review, "some keys now have other idempotency records, so a retry across the change may run again"),
	"auth.identify.actor":        remapped,
	"auth.identify.policy":       remapped,
	"auth.oauth.issuer":          all(authorityChanged, credentialsInvalid),
	"auth.oauth.jwksUrl":         authorityChanged,
	"auth.oauth.audience":        members(equal, withoutValues(Looser, "tokens for another audience now pass"), credentialsInvalid),
	"auth.oauth.resource":        withoutValues(Breaking, "clients must name another resource"),
	"auth.oauth.scopes":          judgeScopes,
	"auth.oauth.actor":           remapped,
	"auth.oauth.policy":          remapped,
	"auth.spiffe.allow":          members(coversWorkload, withValues(Looser, "more workloads may call"), withValues(Breaking, "some of these workloads may no longer call")),

	"auth.oauth.introspection.url": authorityChanged,
	"auth.oauth.issuerAliases":     members(equal, withoutValues(Looser, "tokens that name another issuer now pass"), credentialsInvalid),
	"auth.oauth.requireAudience":   toggle(credentialsInvalid, withoutValues(Looser, "tokens with no audience now pass")),
	"auth.oauth.clients":           judgeClients,
	"auth.oauth.scopePrefix":       all(withValues(Looser, "other scopes of a token now count"), withoutValues(Breaking, "clients must ask for other scopes")),
	"auth.oauth.rolesAsScopes":     toggle(withoutValues(Looser, "an application's roles now count as scopes"), credentialsInvalid),
	"auth.oauth.implies":           eachEntry(members(equal, withValues(Looser, "this scope now includes more"), withValues(Breaking, "this scope no longer includes these"))),
}

var unknownSecretField = withoutValues(Review, "changed")

func (s scope) compareEndpoints(before, after []endpoint) {
	s.compare(fileJudges, unknownSecretField, before[0].file, after[0].file)

	// Clients know an endpoint by its path. One with the same name and another path has moved.
	removed, added := pairUp(before, after, s.compareEndpoint,
		func(a, b endpoint) bool { return a.Path == b.Path },
		func(a, b endpoint) bool { return a.Name == b.Name })
	for _, e := range removed {
		s.endpoint = e.Name
		s.add(Breaking, "%s is no longer served", e.Path)
	}
	for _, e := range added {
		s.endpoint = e.Name
		if e.authMethod() == "none" || e.HasHostAuth() {
			s.add(Looser, "%s is new, and open to anyone", e.Path)
		} else {
			s.add(Review, "%s is new, with auth by %s", e.Path, e.authMethod())
		}
		if !e.ShortForm {
			for _, source := range e.sources {
				s.reportNewSource(e, source)
			}
		}
	}
}

// authMethod returns the name of the endpoint's authentication method.
func (e endpoint) authMethod() string {
	if methods, ok := e.settings["auth"].(settings); ok {
		return strings.Join(review.Keys(methods, nil), ", ")
	}
	return as[string](e.settings["auth"])
}

func (s scope) compareEndpoint(old, now endpoint) {
	s.endpoint = old.Name
	before, after := settingsOf(old.settings), settingsOf(now.settings)
	if was, is := old.authMethod(), now.authMethod(); was != is {
		// Different methods have no settings in common.
		before["auth"], after["auth"] = nil, nil
		if is != "none" {
			s.in("auth").show(Breaking, "callers need another credential", was, is)
		}
		if was != "none" {
			s.in("auth").show(Looser, "callers who were refused may now get in", was, is)
		}
	}
	s.compare(endpointJudges, unknownSecretField, before, after)
	s.in("auth.keys").compareKeyFiles(old.Auth.Keys, now.Auth.Keys)
	s.compareSources(old, now)
}

func judgeKeyPlace(added string) judge {
	return func(s scope, before, after any) {
		if as[string](before) != "" {
			s.show(Breaking, "a key is no longer taken from the former place", before, after)
		} else {
			s.show(Looser, added, before, after)
		}
	}
}

func judgeRate(s scope, before, after any) {
	old, now := as[catalog.Rate](before), as[catalog.Rate](after)
	if !within(old, now) {
		s.add(Breaking, "%s refuses calls that %s allowed", now, old)
	}
	if !within(now, old) {
		s.add(Looser, "%s allows calls that %s refused", now, old)
	}
}

func judgeCap(s scope, before, after any) {
	if old, now := as[int](before), as[int](after); now < old {
		s.add(Breaking, "is cut from %d to %d", old, now)
	} else {
		s.add(Looser, "is raised from %d to %d", old, now)
	}
}

func coversWorkload(wide, narrow string) bool {
	parent, below := strings.CutSuffix(wide, "*")
	return wide == narrow || below && strings.HasPrefix(narrow, parent)
}
