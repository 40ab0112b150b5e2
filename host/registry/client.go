package registry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/host/fault"
	"mcpgate/internal/printable"
	"mcpgate/internal/serverjson"
)

// Settings say where entries go. With none, tenants cannot publish.
type Settings struct {
	URL string
	// Key is the seed of an Ed25519 key, in hex, with which the host proves a domain. Without it no credential is sent.
	Key string
}

type client struct {
	url  string
	key  ed25519.PrivateKey
	http *http.Client
}

// newClient returns nil if there is no registry.
func newClient(s Settings) (*client, error) {
	if s == (Settings{}) {
		return nil, nil
	}
	if u, err := url.Parse(s.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("MCPHOST_REGISTRY_URL must be the registry's URL, such as https://registry.modelcontextprotocol.io")
	}
	c := &client{url: strings.TrimRight(s.URL, "/"), http: &http.Client{
		Timeout: 20 * time.Second,
		// A redirected POST becomes a GET, whose success would pass for that of publishing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if s.Key != "" {
		seed, err := hex.DecodeString(s.Key)
		if err != nil || len(seed) != ed25519.SeedSize {
			return nil, errors.New("MCPGATE_HOST_REGISTRY_KEY must be 32 bytes in hex, as `openssl rand -hex 32` prints them")
		}
		c.key = ed25519.NewKeyFromSeed(seed)
	}
	return c, nil
}

// A dnsRecord is the TXT record with which a domain lets the host publish in its namespace.
type dnsRecord struct {
	Domain string `json:"domain"`
	TXT    string `json:"txt"`
}

// recordFor returns nil if the host has no key.
func (c *client) recordFor(name string) *dnsRecord {
	if c == nil || c.key == nil {
		return nil
	}
	return &dnsRecord{domainOf(name), "v=MCPv1; k=ed25519; p=" + base64.StdEncoding.EncodeToString(c.key.Public().(ed25519.PublicKey))}
}

func domainOf(name string) string {
	namespace, _, _ := strings.Cut(name, "/")
	return serverjson.Reverse(namespace)
}

// publish logs in each time, since a token lasts only minutes.
func (c *client) publish(ctx context.Context, entry *serverjson.Entry) (err error) {
	token := ""
	if c.key != nil {
		if token, err = c.logIn(ctx, domainOf(entry.Name)); err != nil {
			return err
		}
	}
	_, err = c.post(ctx, "/v0/publish", token, entry, "the entry")
	return err
}

func (c *client) logIn(ctx context.Context, domain string) (token string, _ error) {
	now := time.Now().UTC().Format(time.RFC3339)
	proof := struct {
		Domain    string `json:"domain"`
		Timestamp string `json:"timestamp"`
		Signature string `json:"signed_timestamp"`
	}{domain, now, hex.EncodeToString(ed25519.Sign(c.key, []byte(now)))}
	answer, err := c.post(ctx, "/v0/auth/dns", "", proof, "the host's proof of "+domain+", which needs a TXT record there")
	return answer.Token, err
}

// An answer has the fields of a login's, and of a refusal.
type answer struct {
	Token  string `json:"registry_token"`
	Detail string `json:"detail"`
	Errors []struct {
		Message string `json:"message"`
	} `json:"errors"`
}

// post names what it sends, for a refusal.
func (c *client) post(ctx context.Context, path, token string, body any, what string) (a answer, _ error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return a, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+path, bytes.NewReader(encoded))
	if err != nil {
		return a, err
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return a, fault.RegistryRejected.Errorf("the registry did not answer; try again").CausedBy(err)
	}
	defer response.Body.Close()
	_ = json.UnmarshalRead(io.LimitReader(response.Body, 1<<20), &a) // the status decides
	if response.StatusCode/100 == 2 {
		return a, nil
	}
	reasons := []string{cmp.Or(a.Detail, http.StatusText(response.StatusCode))}
	for _, e := range a.Errors {
		reasons = append(reasons, e.Message)
	}
	reason := strings.Join(reasons, ": ")
	return a, fault.RegistryRejected.Errorf("the registry refused %s: %s", what, printable.Cut(printable.Line(reason), 500)).With("registry_status", response.StatusCode)
}
