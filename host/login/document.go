package login

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/maypok86/otter/v2"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/egress"
)

const (
	documentTimeout  = 5 * time.Second
	documentLifetime = 5 * time.Minute
	maxDocuments     = 500
)

func newDocumentCache() *otter.Cache[string, *client] {
	return otter.Must(&otter.Options[string, *client]{MaximumSize: maxDocuments, ExpiryCalculator: otter.ExpiryWriting[string, *client](documentLifetime)})
}

// findClient takes the id of a client that has registered, or the URL of a client ID metadata document.
func (s *Service) findClient(ctx context.Context, id string) (*client, error) {
	if !strings.Contains(id, "://") {
		return s.registeredClient(id)
	}
	return s.documents.Get(ctx, id, otter.LoaderFunc[string, *client](s.describedClient))
}

func (s *Service) describedClient(ctx context.Context, id string) (*client, error) {
	at, err := url.Parse(id)
	if err != nil || len(id) > maxClientIDBytes || !isPlain(id) || !isPlain(at.Host) || at.Scheme != "https" || at.User != nil || strings.Contains(id, "#") ||
		len(at.Path) < 2 || path.Clean(at.Path) != strings.TrimSuffix(at.Path, "/") {
		return nil, errors.New("a client_id that is a URL must use https and have a plain path, with no user or fragment")
	}
	body, err := s.fetch(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("the client's metadata at %s could not be fetched: %w", at.Host, err)
	}
	var metadata oauthex.ClientRegistrationMetadata
	var more struct {
		ID      string   `json:"client_id"`
		Methods []string `json:"token_endpoint_auth_methods_supported"`
	}
	if len(body) > maxRequestBytes || json.Unmarshal(body, &metadata) != nil || json.Unmarshal(body, &more) != nil || more.ID != id {
		return nil, fmt.Errorf("the client's metadata at %s must be JSON of at most %d bytes, whose client_id is its own URL", at.Host, maxRequestBytes)
	}
	// ChatGPT prefers to sign its requests, and lists none as another way.
	if method := metadata.TokenEndpointAuthMethod; method != "" && method != noSecret && !slices.Contains(more.Methods, noSecret) {
		return nil, errors.New("the client insists on authenticating itself, and this host supports only the token_endpoint_auth_method none")
	}
	c := newClient(id, &metadata)
	c.Publisher = at.Host
	return c, nil
}

// fetch follows no redirect. Its errors are shown to strangers, so they quote nothing of the response.
func (s *Service) fetch(ctx context.Context, address string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), documentTimeout) // others may be waiting for it
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "mcpgate-host")
	response, err := s.Transport.RoundTrip(request)
	if errors.Is(err, egress.ErrNotPublic) {
		return nil, egress.ErrNotPublic
	}
	if err != nil {
		return nil, errors.New("its server does not answer, or its certificate is not trusted")
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxRequestBytes+1))
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, errors.New("its server does not give a whole answer with the status 200")
	}
	return body, nil
}
