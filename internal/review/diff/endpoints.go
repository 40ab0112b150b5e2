package diff

import (
	"os"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/internal/review"
)

// No finding here shows a URL or a header's value, since either may hold a
// secret. Nor does one show a field that has no judge.
var (
	otherAuthority = hidden(Looser, "another authority now vouches for callers")
	lockedOut      = hidden(Breaking, "the credentials that callers hold may no longer work")
	remapped       = eachEntry(hidden(Review, "the rules see another value for this attribute"))
	otherHeaders   = entries(hidden(Review, "is now sent"), hidden(Review, "is no longer sent"), hidden(Review, "has another value"))
)

var endpointJudges = judges{
	"name":    shown(Review, "a new name starts with no sessions, limits or idempotency records"),
	"path":    shown(Breaking, "clients must connect to another path"),
	"dialect": toggle(shown(Review, "some clients get another form of error"), shown(Breaking, "clients of this dialect are no longer understood")),
	"origins": members(equal, shown(Looser, "pages on more hosts may call"), shown(Breaking, "pages on these hosts may no longer call")),
	"sessions": toggle(
		hidden(Looser, "a session id alone may now read"),
		hidden(Breaking, "a caller with only a session is now refused")),

	"limits.rate":           judgeRate,
	"limits.inFlight":       judgeCap,
	"limits.callerInFlight": judgeCap,

	"upstream.url":     hidden(Looser, "calls, and the credentials that go with them, are sent to another upstream"),
	"upstream.headers": otherHeaders,

	"auth.sameAs":           all(otherAuthority, lockedOut),
	"auth.identify.path":    otherAuthority,
	"auth.identify.url":     otherAuthority,
	"auth.identify.headers": otherHeaders,
	"auth.identify.actor":   remapped,
	"auth.identify.policy":  remapped,
	"auth.identify.forwardKey": toggle(
		hidden(Looser, "the upstream now gets each caller's key"),
		hidden(Breaking, "the upstream no longer gets the caller's key")),
	"auth.oauth.issuer":   all(otherAuthority, lockedOut),
	"auth.oauth.jwksUrl":  otherAuthority,
	"auth.oauth.audience": all(hidden(Looser, "tokens for another audience now pass"), lockedOut),
	"auth.oauth.resource": hidden(Breaking, "clients must name another resource"),
	"auth.oauth.scopes":   judgeScopes,
	"auth.oauth.actor":    remapped,
	"auth.oauth.policy":   remapped,
	"auth.spiffe.allow":   members(coversWorkload, shown(Looser, "more workloads may call"), shown(Breaking, "some of these workloads may no longer call")),
}

var unjudgedSecret = hidden(Review, "changed")

func (s scope) compareEndpoints(before, after []endpoint) {
	s.compare(nil, unjudgedSecret, before[0].file, after[0].file)

	// Clients know an endpoint by its path. Failing that, its name tells that it moved.
	gone, fresh := slices.Clone(before), slices.Clone(after)
	for _, key := range []string{"path", "name"} {
		gone = slices.DeleteFunc(gone, func(old endpoint) bool {
			i := slices.IndexFunc(fresh, func(now endpoint) bool { return old.settings[key] == now.settings[key] })
			if i >= 0 {
				s.compareEndpoint(old, fresh[i])
				fresh = slices.Delete(fresh, i, i+1)
			}
			return i >= 0
		})
	}
	for _, e := range gone {
		s.endpoint = e.Name
		s.add(Breaking, "%s is no longer served", e.Path)
	}
	for _, e := range fresh {
		if s.endpoint = e.Name; e.method() == "none" {
			s.add(Looser, "%s is new, and open to anyone", e.Path)
		} else {
			s.add(Review, "%s is new, with auth by %s", e.Path, e.method())
		}
	}
}

// method names the way in which callers are identified.
func (e endpoint) method() string {
	if methods, ok := e.settings["auth"].(settings); ok {
		return strings.Join(review.Keys(methods, nil), ", ")
	}
	return as[string](e.settings["auth"])
}

func (s scope) compareEndpoint(old, now endpoint) {
	s.endpoint = old.Name
	before, after := settingsOf(old.settings), settingsOf(now.settings)
	if was, is := old.method(), now.method(); was != is {
		// The settings of two methods have nothing to be compared by.
		before["auth"], after["auth"] = nil, nil
		if is != "none" {
			s.in("auth").show(Breaking, "callers need another credential", was, is)
		}
		if was != "none" {
			s.in("auth").show(Looser, "callers who were refused may now get in", was, is)
		}
	}
	s.compare(endpointJudges, unjudgedSecret, before, after)
	s.compareTools(old.tools, now.tools)

	oldFile, _ := os.Stat(old.Catalog.FileName) // a built-in catalog is no file, and so not the same one
	nowFile, _ := os.Stat(now.Catalog.FileName)
	if os.SameFile(oldFile, nowFile) {
		s.report.caveat("Both configs read the same %s, so no edit of it shows. To see those, keep the old config in a folder with its own catalogs.", now.Catalog.FileName)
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
