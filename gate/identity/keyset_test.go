package identity

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"mcpgate/internal/testkit/fake"
)

const (
	issuerURL   = "https://id.example/tenant"
	resourceURL = "https://gw.example/mcp"
)

// An issuer is reached in memory, in 10 ms.
type issuer struct {
	*fake.Issuer
	server *fake.Upstream
}

func newIssuer(t *testing.T, keys ...jose.JSONWebKey) issuer {
	i := issuer{fake.NewIssuer(issuerURL, keys...), fake.NewInMemoryUpstream(10 * time.Millisecond)}
	i.server.Respond(t, i.ServeHTTP)
	return i
}

// resource returns a new replica's authenticator.
func (i issuer) resource() *OAuth { return i.resourceFor(issuerURL, "") }

func (i issuer) resourceFor(issuer, keysURL string) *OAuth {
	u, _ := url.Parse(resourceURL)
	r := Resource{URL: u, Issuer: issuer, Audiences: []string{resourceURL}, Mapping: Mapping{Actor: map[string][]string{"id": {"sub"}}}}
	o := NewOAuth(r, NewKeySet(issuer, keysURL, i.server, slog.New(slog.DiscardHandler)), NewMetrics(nil).Endpoint("test"))
	o.verified.StopAllGoroutines() // which would outlive a synctest bubble
	return o
}

type claims = fake.Claims

// sign returns a token that is good for a day, but for the change. A nil claim is left out.
func sign(t *testing.T, key jose.JSONWebKey, change claims) string {
	return fake.Sign(t, key, claims{"iss": issuerURL, "aud": resourceURL, "sub": "ada", "exp": time.Now().Add(24 * time.Hour).Unix()}, change)
}

func expect(t *testing.T, when string, o *OAuth, token, want string) {
	t.Helper()
	if got := outcome(o.Authenticate(t.Context(), Request{Credential: token})); got != want {
		t.Errorf("%s: %s, want %s", when, got, want)
	}
}

const outage = "platform_api_unavailable"

func TestRotation(t *testing.T) {
	for name, ids := range map[string][2]string{"new id": {"a", "b"}, "same id": {"a", "a"}, "no id": {}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				old, next := fake.NewKey(t, ids[0]), fake.NewKey(t, ids[1])
				i := newIssuer(t, old)
				o := i.resource()
				expect(t, "the old key", o, sign(t, old, nil), "ok")
				i.Publish(old, next)
				expect(t, "the new key, at once", o, sign(t, next, nil), "ok")

				i.Publish(next)
				i.server.Take()
				time.Sleep(keysFreshFor)
				expect(t, "the old key, just withdrawn", o, sign(t, old, nil), "ok")
				if len(i.server.Take()) > 0 {
					t.Error("fresh keys were fetched again")
				}
				time.Sleep(time.Second)
				expect(t, "the old key, a minute later", o, sign(t, old, nil), "unauthorized")
				expect(t, "the new key, a minute later", o, sign(t, next, nil), "ok")
			})
		})
	}
}

func TestIssuerOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := fake.NewKey(t, "a")
		i := newIssuer(t, key)
		o, token := i.resource(), sign(t, key, nil)
		expect(t, "before", o, token, "ok")

		i.server.Respond(t, fake.Hang)
		expect(t, "a replica with no keys yet", i.resource(), token, outage)
		expect(t, "a key that may be new", o, sign(t, fake.NewKey(t, "b"), nil), outage)
		for range 29 {
			time.Sleep(2 * time.Minute)
			began := time.Now()
			expect(t, "within the hour", o, token, "ok")
			if time.Since(began) > 0 {
				t.Fatalf("a known key waited %s for the issuer", time.Since(began))
			}
		}
		time.Sleep(3 * time.Minute)
		expect(t, "after an hour", o, token, outage)
		i.server.Respond(t, i.ServeHTTP)
		expect(t, "when it is back", o, token, "ok")
	})
}

func TestAPanicOverTheKeysIsAnOutage(t *testing.T) {
	key := fake.NewKey(t, "a")
	i := newIssuer(t, key)
	i.server.Respond(t, func(http.ResponseWriter, *http.Request) { panic("a bug") })
	expect(t, "a fetch that panics", i.resource(), sign(t, key, nil), outage)
}

func TestAFloodOfKeyIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, forged := fake.NewKey(t, "new"), fake.NewKey(t, "")
		i := newIssuer(t)
		o := i.resource()
		expect(t, "another issuer's token", o, sign(t, forged, claims{"iss": "https://other.example"}), "unauthorized")
		if len(i.server.Take()) > 0 {
			t.Error("a stray token cost a fetch")
		}

		var group sync.WaitGroup
		for n := range 500 { // over five seconds
			forged.KeyID = fmt.Sprint(n)
			token := sign(t, forged, nil)
			group.Go(func() { expect(t, "a made-up key id", o, token, "unauthorized") })
			time.Sleep(10 * time.Millisecond)
			if n == 250 {
				i.Publish(key)
				good := sign(t, key, nil)
				group.Go(func() { expect(t, "a new key during the flood", o, good, "ok") })
			}
		}
		group.Wait()
		if fetches := len(i.server.Take()) / 2; fetches > 6 {
			t.Errorf("the keys were fetched %d times in five seconds", fetches)
		}
	})
}

func TestDiscovery(t *testing.T) {
	const rfc8414, inTheClear = "https://id.example/.well-known/oauth-authorization-server/tenant", "http://id.example/keys"
	const discoveryURL, keysURL = issuerURL + "/.well-known/openid-configuration", issuerURL + "/keys"
	key, good := fake.NewKey(t, "a"), fake.Metadata(issuerURL, keysURL)
	for name, c := range map[string]struct{ at, document, issuer, keysURL, want string }{
		"OpenID Connect":    {discoveryURL, good, issuerURL, "", "ok"},
		"RFC 8414":          {rfc8414, good, issuerURL, "", "ok"},
		"a trailing slash":  {discoveryURL, fake.Metadata(issuerURL+"/", keysURL), issuerURL + "/", "", "ok"},
		"jwksUrl":           {"", "", issuerURL, keysURL, "ok"},
		"no metadata":       {"", "", issuerURL, "", outage},
		"a web page":        {discoveryURL, "<html>", issuerURL, "", outage},
		"another issuer":    {discoveryURL, fake.Metadata("https://other.example", keysURL), issuerURL, "", outage},
		"keys in the clear": {discoveryURL, fake.Metadata(issuerURL, inTheClear), issuerURL, "", outage},
		"not a key set":     {keysURL, `{"error":"busy"}`, issuerURL, keysURL, outage},
	} {
		i := newIssuer(t, key)
		i.SetDocument(discoveryURL, "")
		i.SetDocument(inTheClear, fake.KeySet(key))
		i.SetDocument(c.at, c.document)
		expect(t, name, i.resourceFor(c.issuer, c.keysURL), sign(t, key, claims{"iss": c.issuer}), c.want)
	}
}

func TestAVerifiedTokenIsKnownUntilItExpiresOrItsKeyIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, next := fake.NewKey(t, "a"), fake.NewKey(t, "b")
		i := newIssuer(t, key)
		o := i.resource()
		known := func(when, token string, want bool) {
			t.Helper()
			if got := o.Known(Request{Credential: token}) != nil; got != want {
				t.Errorf("%s: known is %t", when, got)
			}
		}
		brief, lasting := sign(t, key, claims{"exp": time.Now().Add(10 * time.Second).Unix()}), sign(t, key, nil)
		known("before any check", brief, false)
		for _, token := range []string{brief, lasting} {
			expect(t, "the first check", o, token, "ok")
			known("after it", token, true)
			known("with another signature", token[:len(token)-4]+"AAAA", false)
		}
		time.Sleep(10 * time.Second)
		known("expired", brief, false)
		expect(t, "expired", o, brief, "unauthorized")

		// Another token's new key id has the keys fetched early, and that shows the first key withdrawn.
		i.Publish(next)
		expect(t, "the new key", o, sign(t, next, nil), "ok")
		expect(t, "the withdrawn key", o, lasting, "unauthorized")

		lasting = sign(t, next, nil)
		expect(t, "the new key again", o, lasting, "ok")
		o.Scopes = []string{"mcp"}
		known("without a scope that every request needs", lasting, false)
		o.Scopes = nil
		i.Publish(key)
		time.Sleep(keysFreshFor + time.Second)
		known("a minute after its key was fetched", lasting, false)
		expect(t, "a minute after its key was withdrawn", o, lasting, "unauthorized")
	})
}
