package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	issuerURL    = "https://id.example/tenant"
	resourceURL  = "https://gw.example/mcp"
	keysURL      = "https://id.example/keys"
	discoveryURL = issuerURL + "/.well-known/openid-configuration"
)

// An issuer serves documents by URL, each in 10 ms.
type issuer struct {
	documents sync.Map
	hangs     atomic.Bool
	asked     atomic.Int32
}

func newIssuer(keys ...jose.JSONWebKey) *issuer {
	i := &issuer{}
	i.documents.Store(discoveryURL, metadata(issuerURL, keysURL))
	i.publish(keys...)
	return i
}

func metadata(issuer, keys string) string {
	return fmt.Sprintf(`{"issuer":%q,"jwks_uri":%q}`, issuer, keys)
}

func (i *issuer) publish(keys ...jose.JSONWebKey) {
	set := []string{`{"kty":"yet to be invented"}`}
	for _, key := range keys {
		if public := key.Public(); public.Valid() {
			key = public
		}
		text, _ := key.MarshalJSON()
		set = append(set, string(text))
	}
	i.documents.Store(keysURL, `{"keys":[`+strings.Join(set, ",")+`]}`)
}

func (i *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	i.asked.Add(1)
	if i.hangs.Load() {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	time.Sleep(10 * time.Millisecond)
	w := httptest.NewRecorder()
	if document, ok := i.documents.Load(r.URL.String()); ok {
		w.Body.WriteString(document.(string))
	} else {
		w.Code = http.StatusNotFound
	}
	return w.Result(), nil
}

func (i *issuer) resource() *OAuth {
	u, _ := url.Parse(resourceURL)
	r := Resource{URL: u, Issuer: issuerURL, Audience: resourceURL, Mapping: Mapping{Actor: map[string][]string{"id": {"sub"}}}}
	return NewOAuth("test", r, i, slog.New(slog.DiscardHandler))
}

func newKey(t *testing.T, id string) jose.JSONWebKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return jose.JSONWebKey{KeyID: id, Key: key}
}

type claims = map[string]any

// sign returns a token that is good for a day, but for the change. A nil claim is left out.
func sign(t *testing.T, key jose.JSONWebKey, change claims) string {
	all := claims{"iss": issuerURL, "aud": resourceURL, "sub": "ada", "exp": time.Now().Add(24 * time.Hour).Unix()}
	maps.Copy(all, change)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	algorithm := jose.ES256
	if _, secret := key.Key.([]byte); secret {
		algorithm = jose.HS256
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil)
	if err != nil {
		t.Fatal(err)
	}
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func expect(t *testing.T, when string, o *OAuth, token, want string) {
	t.Helper()
	if got := outcome(o.Identify(Question{Key: token})); got != want {
		t.Errorf("%s: %s, want %s", when, got, want)
	}
}

const outage = "platform_api_unavailable"

func TestRotation(t *testing.T) {
	for name, ids := range map[string][2]string{"new id": {"a", "b"}, "same id": {"a", "a"}, "no id": {}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				old, next := newKey(t, ids[0]), newKey(t, ids[1])
				i := newIssuer(old)
				o := i.resource()
				expect(t, "the old key", o, sign(t, old, nil), "ok")
				i.publish(old, next)
				expect(t, "the new key, at once", o, sign(t, next, nil), "ok")

				i.publish(next)
				asked := i.asked.Load()
				time.Sleep(keysFreshFor)
				if expect(t, "the old key, just withdrawn", o, sign(t, old, nil), "ok"); i.asked.Load() != asked {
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
		key := newKey(t, "a")
		i := newIssuer(key)
		o, token := i.resource(), sign(t, key, nil)
		expect(t, "before", o, token, "ok")

		i.hangs.Store(true)
		expect(t, "a replica with no keys yet", i.resource(), token, outage)
		expect(t, "a key that may be new", o, sign(t, newKey(t, "b"), nil), outage)
		for range 29 {
			time.Sleep(2 * time.Minute)
			began := time.Now()
			if expect(t, "within the hour", o, token, "ok"); time.Since(began) > 0 {
				t.Fatalf("a known key waited %s for the issuer", time.Since(began))
			}
		}
		time.Sleep(3 * time.Minute)
		expect(t, "after an hour", o, token, outage)
		i.hangs.Store(false)
		expect(t, "when it is back", o, token, "ok")
	})
}

func TestAFloodOfKeyIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, forged := newKey(t, "new"), newKey(t, "")
		i := newIssuer()
		o := i.resource()
		expect(t, "another issuer's token", o, sign(t, forged, claims{"iss": "https://other.example"}), "unauthorized")
		if i.asked.Load() != 0 {
			t.Error("a stray token cost a fetch")
		}

		var group sync.WaitGroup
		for n := range 500 { // over five seconds
			forged.KeyID = fmt.Sprint(n)
			token := sign(t, forged, nil)
			group.Go(func() { expect(t, "a made-up key id", o, token, "unauthorized") })
			if time.Sleep(10 * time.Millisecond); n == 250 {
				i.publish(key)
				good := sign(t, key, nil)
				group.Go(func() { expect(t, "a new key during the flood", o, good, "ok") })
			}
		}
		group.Wait()
		if fetches := i.asked.Load() / 2; fetches > 6 {
			t.Errorf("the keys were fetched %d times in five seconds", fetches)
		}
	})
}

func TestDiscovery(t *testing.T) {
	const rfc8414, inTheClear = "https://id.example/.well-known/oauth-authorization-server/tenant", "http://id.example/keys"
	key, good := newKey(t, "a"), metadata(issuerURL, keysURL)
	for name, c := range map[string]struct{ at, document, issuer, keysURL, want string }{
		"OpenID Connect":    {discoveryURL, good, issuerURL, "", "ok"},
		"RFC 8414":          {rfc8414, good, issuerURL, "", "ok"},
		"a trailing slash":  {discoveryURL, metadata(issuerURL+"/", keysURL), issuerURL + "/", "", "ok"},
		"jwksUrl":           {"", "", issuerURL, keysURL, "ok"},
		"no metadata":       {"", "", issuerURL, "", outage},
		"a web page":        {discoveryURL, "<html>", issuerURL, "", outage},
		"another issuer":    {discoveryURL, metadata("https://other.example", keysURL), issuerURL, "", outage},
		"keys in the clear": {discoveryURL, metadata(issuerURL, inTheClear), issuerURL, "", outage},
		"not a key set":     {keysURL, `{"error":"busy"}`, issuerURL, keysURL, outage},
	} {
		i := &issuer{}
		i.publish(key)
		keys, _ := i.documents.Load(keysURL)
		i.documents.Store(inTheClear, keys)
		i.documents.Store(c.at, c.document)
		r := i.resource().Resource
		r.Issuer, r.KeysURL = c.issuer, c.keysURL
		expect(t, name, NewOAuth("test", r, i, slog.New(slog.DiscardHandler)), sign(t, key, claims{"iss": c.issuer}), c.want)
	}
}
