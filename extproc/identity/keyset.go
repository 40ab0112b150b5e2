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
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/singleflight"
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

// A keySet follows the keys that an issuer publishes. go-oidc's would trust a
// withdrawn key for ever, and fetch again for every forged token.
type keySet struct {
	issuer, url string
	transport   http.RoundTripper
	log         *slog.Logger

	known   atomic.Pointer[knownKeys]
	flights singleflight.Group
}

type knownKeys struct {
	keys           []jose.JSONWebKey
	fetched, tried time.Time
}

func newKeySet(issuer, url string, transport http.RoundTripper, log *slog.Logger) *keySet {
	s := &keySet{issuer: issuer, url: url, transport: transport, log: log}
	s.known.Store(&knownKeys{})
	return s
}

func (s *keySet) verify(signed *jose.JSONWebSignature) error {
	header, known := signed.Signatures[0].Header, s.known.Load()
	if len(known.matching(header)) == 0 || time.Since(known.tried) > keysFreshFor {
		shared, _, _ := s.flights.Do("", func() (any, error) { return s.refresh(), nil })
		known = shared.(*knownKeys)
	}
	candidates := known.matching(header)
	for _, key := range candidates {
		if _, err := signed.Verify(key); err == nil {
			return nil
		}
	}
	if len(candidates) == 0 && known.tried.After(known.fetched) {
		return errNoKeys
	}
	return errors.New("its signature is not by a current key of the issuer")
}

func (k *knownKeys) matching(h jose.Header) (keys []jose.JSONWebKey) {
	for _, key := range k.keys {
		if (h.KeyID == "" || key.KeyID == h.KeyID) && (key.Algorithm == "" || key.Algorithm == h.Algorithm) {
			keys = append(keys, key)
		}
	}
	return keys
}

// refresh waits for its turn instead of refusing, so that the first token
// under a new key is accepted even during a flood.
func (s *keySet) refresh() *knownKeys {
	next := *s.known.Load()
	time.Sleep(time.Until(next.tried.Add(fetchInterval)))
	keys, err := s.fetch()
	if next.tried = time.Now(); err == nil {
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

func (s *keySet) fetch() (keys []jose.JSONWebKey, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	location := s.url
	if location == "" {
		if location, err = s.discover(ctx); err != nil {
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
func (s *keySet) discover(ctx context.Context) (keysURL string, _ error) {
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
	return metadata.KeysURL, nil
}

// get follows no redirect, which could lead off https.
func (s *keySet) get(ctx context.Context, location string, into any) error {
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
	return json.UnmarshalRead(io.LimitReader(response.Body, maxAnswerBytes), into)
}

// Secure reports whether nobody on the way can change what comes from u.
func Secure(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost")
}
