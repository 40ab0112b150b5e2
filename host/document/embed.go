package document

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"

	"mcpgate/host/document/index"
	"mcpgate/host/fault"
	"mcpgate/host/mask"
	"mcpgate/internal/egress"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	maxDimensions = 4096
	// maxVectorBytes is room for one in JSON, with each number indented on a line of its own.
	maxVectorBytes  = 48 * maxDimensions
	maxExcerptBytes = 300
)

// embed asks the provider for the vectors of some texts. Its errors never hold the secret or the URL.
func (s *Service) embed(ctx context.Context, p provider, texts []string) ([]index.Vector, error) {
	key, err := s.apiKey(ctx, p)
	if err != nil {
		return nil, err
	}
	body, _ := json.Marshal(struct {
		Model string   `json:"model"`
		Input []string `json:"input"`
	}{p.Model, texts}, mcpcore.Lenient...)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.Endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := s.client.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(io.LimitReader(response.Body, int64(len(texts))*maxVectorBytes))
	}
	switch {
	case err != nil:
		return nil, fault.UpstreamUnreachable.Errorf("the provider was not reached: %s", egress.Reason(err))
	case response.StatusCode != http.StatusOK:
		return nil, errStatus(response.StatusCode, body, key)
	}
	return readVectors(body, len(texts), p.Dimensions)
}

func (s *Service) apiKey(ctx context.Context, p provider) (string, error) {
	if p.Secret == "" {
		return "", nil
	}
	values, err := s.secrets.Values(ctx, p.Tenant)
	key := strings.TrimSpace(values[p.Secret])
	if err == nil && (key == "" || strings.ContainsFunc(key, unicode.IsControl)) {
		return "", fault.SecretMissing.Errorf("the secret %s has been deleted, or is not one line; set it again", p.Secret)
	}
	return key, err
}

func errStatus(status int, body []byte, key string) error {
	code := fault.UpstreamError
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden: // these often quote a part of the key
		return fault.UpstreamAuth.Errorf("the provider answered %d; check the secret, which host.secret.set replaces", status)
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		code = fault.UpstreamClientError
	}
	reason := mask.Mask{}.With(key).Text(cmp.Or(mcpcore.SelectText(body, []string{"error", "message"}), string(body)))
	return code.Errorf("the provider answered %d: %q", status, printable.Cut(reason, maxExcerptBytes))
}

// readVectors takes any number of dimensions if that is zero.
func readVectors(body []byte, count, dimensions int) ([]index.Vector, error) {
	type item struct {
		Index     int       `json:"index"`
		Embedding []float64 `json:"embedding"`
	}
	var items []item
	for data := range mcpcore.Items(mcpcore.Select(body, []string{"data"})) {
		var next item
		if len(items) > count || json.Unmarshal(data, &next) != nil || len(next.Embedding) == 0 || len(next.Embedding) > maxDimensions {
			break
		}
		items = append(items, next)
	}
	if len(items) != count {
		return nil, fault.UpstreamError.Errorf("the provider's answer does not have an embedding of up to %d numbers for each text; check the endpoint and the model", maxDimensions)
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(a.Index, b.Index) })
	vectors := make([]index.Vector, count)
	for i, item := range items {
		if dimensions = cmp.Or(dimensions, len(item.Embedding)); len(item.Embedding) != dimensions {
			return nil, fault.UpstreamError.Errorf("the provider gives %d dimensions, and gave %d before; to start anew, set the provider to none and back", len(item.Embedding), dimensions)
		}
		vectors[i] = index.NewVector(item.Embedding)
	}
	return vectors, nil
}
