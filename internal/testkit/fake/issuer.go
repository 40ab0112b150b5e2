package fake

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// An Issuer is an OAuth authorization server that publishes its metadata and
// signing keys. It is a handler: pass its ServeHTTP to [Upstream.Respond], over
// TLS or in memory. [Sign] makes its tokens.
type Issuer struct {
	// URL is the issuer's identifier, which tokens carry as "iss".
	URL string
	// DiscoveryURL and KeysURL are where it serves its metadata and its key set.
	DiscoveryURL, KeysURL string

	documents sync.Map // by URL
}

// NewIssuer returns an issuer that publishes keys.
func NewIssuer(url string, keys ...jose.JSONWebKey) *Issuer {
	i := &Issuer{URL: url, DiscoveryURL: url + "/.well-known/openid-configuration", KeysURL: url + "/keys"}
	i.SetDocument(i.DiscoveryURL, Metadata(url, i.KeysURL))
	i.Publish(keys...)
	return i
}

// Publish replaces the issuer's key set.
func (i *Issuer) Publish(keys ...jose.JSONWebKey) { i.SetDocument(i.KeysURL, KeySet(keys...)) }

// SetDocument serves document at url. An empty document gives a 404.
func (i *Issuer) SetDocument(url, document string) { i.documents.Store(url, document) }

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	url := r.URL.String()
	if !r.URL.IsAbs() { // The request came over the network, and not through RoundTrip.
		url = "https://" + r.Host + url
	}
	document, found := i.documents.Load(url)
	if !found || document == "" {
		http.NotFound(w, r)
		return
	}
	JSON(http.StatusOK, document.(string))(w, r)
}

// Metadata returns a discovery document.
func Metadata(issuer, keysURL string) string {
	return fmt.Sprintf(`{"issuer":%q,"jwks_uri":%q}`, issuer, keysURL)
}

// KeySet returns a JWKS with the public half of each key, or all of a symmetric
// one. It also holds a key of an unknown type, which a reader must ignore.
func KeySet(keys ...jose.JSONWebKey) string {
	set := []string{`{"kty":"yet to be invented"}`}
	for _, key := range keys {
		if public := key.Public(); public.Valid() {
			key = public
		}
		text, err := key.MarshalJSON()
		if err != nil {
			panic(err)
		}
		set = append(set, string(text))
	}
	return `{"keys":[` + strings.Join(set, ",") + `]}`
}

// NewKey returns a new P-256 signing key.
func NewKey(t testing.TB, id string) jose.JSONWebKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return jose.JSONWebKey{KeyID: id, Key: key}
}

// Claims are the payload of a token.
type Claims = map[string]any

// Sign returns a JWT signed with a P-256, Ed25519 or HMAC key. Later claims
// override earlier ones, and a nil claim is left out.
func Sign(t testing.TB, key jose.JSONWebKey, claims ...Claims) string {
	t.Helper()
	merged := Claims{}
	for _, c := range claims {
		maps.Copy(merged, c)
	}
	maps.DeleteFunc(merged, func(_ string, value any) bool { return value == nil })

	algorithm := jose.ES256
	switch key.Key.(type) {
	case ed25519.PrivateKey:
		algorithm = jose.EdDSA
	case []byte:
		algorithm = jose.HS256
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil)
	if err != nil {
		t.Fatal(err)
	}
	token, err := jwt.Signed(signer).Claims(merged).Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return token
}
