package identity

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/singleflight"

	"mcpgate/internal/panics"
)

const (
	// keysFreshFor is how long a key that the issuer has withdrawn still counts.
	keysFreshFor = time.Minute
	// keysKeptFor is how long an outage of the issuer goes unnoticed by callers.
	keysKeptFor = time.Hour
	// fetchInterval keeps made-up key ids from becoming a flood on the issuer.
	fetchInterval = time.Second
	fetchTimeout  = 3 * time.Second
)

var errNoKeys = errors.New("the issuer's keys cannot be fetched")

// A KeySet caches the keys that an issuer publishes. go-oidc's would trust a
// withdrawn key for ever, and fetch again for every forged token.
type KeySet struct {
	issuer, url string
	transport   http.RoundTripper
	log         *slog.Logger

	known   atomic.Pointer[knownKeys]
	fetches singleflight.Group
}

type knownKeys struct {
	keys           []jose.JSONWebKey
	fetched, tried time.Time
}

// NewKeySet fetches nothing until a token arrives. With no url, the issuer's metadata gives it.
func NewKeySet(issuer, url string, transport http.RoundTripper, log *slog.Logger) *KeySet {
	s := &KeySet{issuer: issuer, url: url, transport: transport, log: log}
	s.known.Store(&knownKeys{})
	return s
}

// isCurrent reports whether a signature by one of these keys would be accepted without a fetch.
func (s *KeySet) isCurrent(keys *knownKeys) bool {
	return keys == s.known.Load() && time.Since(keys.tried) <= keysFreshFor
}

// verify returns the keys among which is the token's signer.
func (s *KeySet) verify(ctx context.Context, token *jose.JSONWebSignature) (*knownKeys, error) {
	refresh := func() <-chan singleflight.Result {
		return s.fetches.DoChan("", func() (any, error) { return s.refresh(ctx), nil })
	}
	switch known := s.known.Load(); {
	case time.Since(known.tried) <= keysFreshFor && known.signed(token):
		return known, nil
	case known.failing() && time.Since(known.fetched) <= keysKeptFor && known.signed(token):
		refresh() // nobody waits a second time for an issuer that is down
		return known, nil
	}
	// Even a known key id may by now name another key.
	switch known := (<-refresh()).Val.(*knownKeys); {
	case known.signed(token):
		return known, nil
	case known.failing():
		return nil, errNoKeys
	}
	return nil, errors.New("its signature is not by a current key of the issuer")
}

func (k *knownKeys) failing() bool { return k.tried.After(k.fetched) }

func (k *knownKeys) signed(token *jose.JSONWebSignature) bool {
	h := token.Signatures[0].Header
	return slices.ContainsFunc(k.keys, func(key jose.JSONWebKey) bool {
		if h.KeyID != "" && key.KeyID != h.KeyID || key.Algorithm != "" && key.Algorithm != h.Algorithm {
			return false
		}
		_, err := token.Verify(key)
		return err == nil
	})
}

// refresh waits out the fetch interval instead of refusing, so that the first token
// under a new key is accepted even during a flood.
func (s *KeySet) refresh(ctx context.Context) *knownKeys {
	next := *s.known.Load()
	time.Sleep(time.Until(next.tried.Add(fetchInterval)))
	keys, err := s.fetch(ctx)
	next.tried = time.Now()
	if err == nil {
		next.keys, next.fetched = keys, next.tried
	} else {
		s.log.Warn("the issuer's keys could not be fetched; check the issuer and auth.oauth", "error", err)
		if time.Since(next.fetched) > keysKeptFor {
			next.keys = nil
		}
	}
	s.known.Store(&next)
	return &next
}

func (s *KeySet) fetch(ctx context.Context) (keys []jose.JSONWebKey, err error) {
	defer panics.Catch(&err)
	// A client that leaves must not cancel a fetch that others are waiting for.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	location := s.url
	if location == "" {
		location, err = s.discover(ctx)
		if err != nil {
			return nil, err
		}
	}
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if err := s.get(ctx, location, &set); err != nil {
		return nil, err
	}
	if set.Keys == nil {
		return nil, fmt.Errorf("%s is not a key set", location)
	}
	for _, raw := range set.Keys { // one of an unknown kind must not spoil the rest
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// discover reads OpenID Connect's metadata, or else RFC 8414's.
func (s *KeySet) discover(ctx context.Context) (keysURL string, _ error) {
	var metadata struct {
		Issuer  string `json:"issuer"`
		KeysURL string `json:"jwks_uri"`
	}
	base, err := url.Parse(strings.TrimSuffix(s.issuer, "/"))
	if err != nil {
		return "", err
	}
	if first := s.get(ctx, base.String()+"/.well-known/openid-configuration", &metadata); first != nil {
		base.Path = "/.well-known/oauth-authorization-server" + base.Path
		if second := s.get(ctx, base.String(), &metadata); second != nil {
			return "", errors.Join(first, second)
		}
	}
	if metadata.Issuer != s.issuer {
		return "", fmt.Errorf("the issuer calls itself %q, and the config says %q", metadata.Issuer, s.issuer)
	}
	if metadata.KeysURL == "" {
		return "", errors.New("the issuer's metadata has no jwks_uri: set auth.oauth.jwksUrl")
	}
	return metadata.KeysURL, nil
}

// get follows no redirect, which could lead off https.
func (s *KeySet) get(ctx context.Context, location string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil || !Secure(request.URL) {
		return fmt.Errorf("%q is not an https URL", location)
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s: %w", location, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: status %d", location, response.StatusCode)
	}
	return json.UnmarshalRead(io.LimitReader(response.Body, maxResponseBytes), into)
}

// Secure reports whether nobody on the way can change what comes from u.
func Secure(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost")
}
