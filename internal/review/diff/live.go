package diff

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"mcpgate/internal/connect"
	"mcpgate/internal/review"
	"mcpgate/mcpcore/client"
)

const (
	listTimeout = time.Minute
	// minRedactedKey is the shortest key that is removed from a list. A shorter one could be an ordinary word.
	minRedactedKey = 12
)

// readLive fetches the tools of an endpoint, which may be untrusted.
func (r Reader) readLive(ctx context.Context, url string) (*side, error) {
	c, err := connect.NewClient(url, r.Client)
	if err != nil {
		return nil, err
	}
	c, caveats := r.dropUnsafeKey(c)
	listing, gaps, err := r.list(ctx, c)
	if err != nil {
		return nil, errors.New(strings.Join(append([]string{err.Error()}, caveats...), "\n"))
	}
	result, err := listedSide("the endpoint", listing, append(caveats, gaps...)...)
	if err != nil {
		return nil, err
	}
	anonymous := listing
	if c.HasKey() {
		anonymous, _, _ = r.list(ctx, c.WithoutKey()) // An endpoint may refuse a caller without a key.
	}
	result.tools.anonymous = &anonymous
	return result, nil
}

// withKey returns the reader of a side that has a key of its own, unless key is empty.
func (r Reader) withKey(key string) Reader {
	if key != "" {
		r.Client.Key, r.Client.KeyURL, r.keyIsAmbiguous = key, "", false
	}
	return r
}

// dropUnsafeKey removes the key if it would go unencrypted, or may be another endpoint's.
// The caveats say how the key affects the list.
func (r Reader) dropUnsafeKey(c *client.Client) (_ *client.Client, caveats []string) {
	const nameTheSide = " To send a key to a side, name its variable with --old-key-env or --new-key-env."
	switch {
	case r.Client.WithholdsKey(c.URL().String()):
		return c, []string{"The key was not sent to a URL other than " + r.Client.KeyURLVariable + "." + nameTheSide}
	case !c.HasKey():
		return c, nil
	case r.keyIsAmbiguous:
		return c.WithoutKey(), []string{"The key was sent to neither URL, since nothing says whose it is." + nameTheSide}
	case c.ExposesKey():
		return c.WithoutKey(), []string{"The key was not sent, since it would not be encrypted. To send it, write https:// in the URL."}
	}
	return c, []string{"The endpoint was asked with a key, so it may have listed only that caller's tools."}
}

// list also returns a caveat for each reason why the list lacks some of the endpoint's tools.
func (r Reader) list(ctx context.Context, c *client.Client) (_ review.Listing, gaps []string, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, errors.New("no list came within a minute: try again"))
	defer cancel()
	listed, err := c.ListTools(ctx)
	if err != nil {
		return review.Listing{}, nil, connect.Explain(c, err)
	}
	var tools []review.Definition
	key, _ := connect.CleanKey(r.Client.Key) // NewClient has checked a key that is sent.
	for _, raw := range listed.Tools {
		if len(key) >= minRedactedKey { // A server may echo the key.
			raw = bytes.ReplaceAll(raw, []byte(key), []byte("[the key]"))
		}
		tool, err := review.ReadDefinition(raw)
		if err != nil {
			return review.Listing{}, nil, fmt.Errorf("the list is malformed (%s): tell the server's operator", c.Printable(err.Error()))
		}
		tools = append(tools, tool)
	}
	if listed.IsSearch() {
		gaps = append(gaps, "The endpoint has list: search, so a change to a tool that it does not list cannot be seen.")
	}
	for _, p := range listed.Problems {
		gaps = append(gaps, "Tools may be missing because of the source "+c.Printable(p.Source+": "+p.Text))
	}
	return review.NewListing(tools, review.Complete), gaps, nil
}
