package record

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"
)

// listLifetime is how long another issuer's revocation can go unnoticed.
const listLifetime = 5 * time.Minute

// Trust holds the key lists of other issuers, each a file or an https URL that
// the operator named.
type Trust struct {
	sources []string
	client  *http.Client
	fetched *otter.Cache[string, fetched]
}

// fetched is the cached outcome of a request. A failure is cached briefly too, so that an issuer that is down does
// not get a request on every call.
type fetched struct {
	list KeyList
	err  error
}

// NewTrust checks the files now, and leaves the URLs until they are needed.
func NewTrust(sources []string) (*Trust, error) {
	t := &Trust{
		sources: sources,
		client: &http.Client{Timeout: 5 * time.Second, CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Scheme != "https" || len(via) > 5 {
				return errors.New("it redirects too often, or away from https")
			}
			return nil
		}},
		fetched: otter.Must(&otter.Options[string, fetched]{
			ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[string, fetched]) time.Duration {
				if e.Value.err != nil {
					return 10 * time.Second
				}
				return listLifetime
			}),
		}),
	}
	for _, source := range sources {
		if strings.HasPrefix(source, "https://") {
			continue
		}
		if strings.Contains(source, "://") {
			return nil, fmt.Errorf("cannot trust %s: give a file or an https URL", source)
		}
		if _, err := readKeyList(source); err != nil {
			return nil, fmt.Errorf("cannot trust %s: %w", source, err)
		}
	}
	return t, nil
}

// Verify is [Verify] with the notary's own lists and the trusted ones. The
// error names those that could not be read, whose keys are then ignored.
func (t *Trust) Verify(ctx context.Context, claim Claim, own ...KeyList) (Verification, error) {
	// The notary's own list decides the status of its own keys, so no other list is read for them.
	if v := Verify(claim, own); v.KeyID != "" {
		return v, nil
	}
	var listErr error
	for _, source := range t.sources {
		if list, err := t.list(ctx, source); err != nil {
			listErr = errors.Join(listErr, fmt.Errorf("%s: %w", source, err))
		} else {
			own = append(own, list)
		}
	}
	v := Verify(claim, own)
	if listErr != nil && v.KeyID == "" {
		v.Reason += "; a trusted key list could not be read, so try again later"
	}
	return v, listErr
}

func readKeyList(file string) (KeyList, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return KeyList{}, err
	}
	return ParseKeyList(data)
}

func (t *Trust) list(ctx context.Context, source string) (KeyList, error) {
	if !strings.HasPrefix(source, "https://") {
		return readKeyList(source)
	}
	got, _ := t.fetched.Get(ctx, source, otter.LoaderFunc[string, fetched](func(ctx context.Context, _ string) (fetched, error) {
		// The outcome is cached for every caller, so one that disconnects must not make it a failure.
		list, err := t.fetch(context.WithoutCancel(ctx), source)
		return fetched{list, err}, nil
	}))
	return got.list, got.err
}

func (t *Trust) fetch(ctx context.Context, url string) (KeyList, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return KeyList{}, err
	}
	response, err := t.client.Do(request)
	if err != nil {
		return KeyList{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return KeyList{}, fmt.Errorf("the response has status %d", response.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil {
		return KeyList{}, err
	}
	return ParseKeyList(data)
}
