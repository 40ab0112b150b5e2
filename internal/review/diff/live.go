package diff

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/connect"
	"mcpgate/internal/review"
	"mcpgate/mcpcore/client"
)

const (
	listTimeout = time.Minute
	// minSecret is the length below which a key could be an ordinary word.
	minSecret = 12
)

// live asks an endpoint, which may be a stranger's, for its tools.
func (r Reader) live(ctx context.Context, url string) (*Side, error) {
	c, err := connect.NewClient(url, r.Client)
	if err != nil {
		return nil, err
	}
	c, caveats := r.guardKey(c)
	listing, err := r.list(ctx, c)
	if err != nil {
		return nil, errors.New(strings.Join(append([]string{err.Error()}, caveats...), "\n"))
	}
	side, err := listedSide("the endpoint", listing, caveats...)
	if err == nil && c.HasKey() {
		// The gateway shows a known caller only its own tools, and a stranger all or none.
		all, _ := r.list(ctx, c.WithoutKey())
		side.tools.withheld = slices.DeleteFunc(all.Tools, func(d review.Definition) bool {
			return slices.ContainsFunc(listing.Tools, func(shown review.Definition) bool { return shown.Name == d.Name })
		})
	}
	return side, err
}

// guardKey takes the key from a client that should not send it, and says what that means for the list.
func (r Reader) guardKey(c *client.Client) (_ *client.Client, caveats []string) {
	switch home, err := connect.ParseURL(r.KeyURL); {
	case !c.HasKey():
		return c, nil
	case c.ExposesKey():
		return c.WithoutKey(), []string{"The key was not sent, since it would not be encrypted. To send it, write https:// in the URL."}
	case err == nil && !strings.EqualFold(home.Host, c.URL().Host):
		return c.WithoutKey(), []string{"The key was not sent to a host other than KENWEA_MCP_URL's. To send it, unset that variable."}
	}
	return c, []string{"The endpoint was asked with a key, so it may have listed only that caller's tools."}
}

func (r Reader) list(ctx context.Context, c *client.Client) (review.Listing, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, errors.New("no list came within a minute: try again"))
	defer cancel()
	listed, err := c.ListTools(ctx)
	if err != nil {
		return review.Listing{}, connect.Explain(c, err)
	}
	var tools []review.Definition
	key, _ := connect.CleanKey(r.Client.Key) // New has checked it
	for _, raw := range listed {
		if len(key) >= minSecret { // a server may echo it
			raw = bytes.ReplaceAll(raw, []byte(key), []byte("[the key]"))
		}
		tool, err := review.ReadDefinition(raw)
		if err != nil {
			return review.Listing{}, fmt.Errorf("the list is malformed (%s): tell the server's operator", c.Printable(err.Error()))
		}
		tools = append(tools, tool)
	}
	return review.NewListing(tools, review.Complete), nil
}
