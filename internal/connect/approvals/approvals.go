// Package approvals is the client behind `mcpgate approvals`. The gateway makes
// every check. All that it returns may be an agent's text, and is printed as such.
package approvals

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/approval"
	"mcpgate/internal/connect"
	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

// A Client acts for one approver on one endpoint.
type Client struct{ endpoint *client.Client }

// NewClient takes the URL of an endpoint. It does not connect.
func NewClient(endpoint string, o connect.Options) (*Client, error) {
	c, err := connect.NewClient(endpoint, o)
	switch {
	case err != nil:
		return nil, err
	case o.WithholdsKey(endpoint):
		return nil, errors.New("your key was not sent: " + o.WhyWithheld())
	case !c.HasKey():
		return nil, errors.New("put your key in MCPGATE_API_KEY")
	}
	return &Client{c}, nil
}

var idOrLink = regexp.MustCompile(`^(?:(.+)` + approval.PathSuffix + `/)?([A-Za-z2-7]{26,})/?$`)

// ParseLink reads a request's link or its id, as it was pasted. The endpoint is "" for an id.
func ParseLink(text string) (endpoint, id string, _ error) {
	match := idOrLink.FindStringSubmatch(strings.Trim(text, " \t\r\n\"'`<>."))
	if match == nil {
		return "", "", errors.New("that is neither a request's link nor its id; `mcpgate approvals` lists the ids")
	}
	if !strings.HasPrefix(match[1], "/") { // a webhook's link may be only a path
		endpoint = match[1]
	}
	return endpoint, strings.ToUpper(match[2]), nil
}

// List returns the requests that the approver may decide on.
func (c *Client) List(ctx context.Context) (list approval.List, err error) {
	err = c.send(ctx, "", nil, &list)
	return list, err
}

// Show returns one request.
func (c *Client) Show(ctx context.Context, id string) (item approval.Item, err error) {
	err = c.send(ctx, "/"+id, nil, &item)
	return item, err
}

// Decide answers one request, and returns it.
func (c *Client) Decide(ctx context.Context, id string, answer approval.Answer) (item approval.Item, _ error) {
	body, err := json.Marshal(answer, mcpcore.Lenient...)
	if err == nil {
		err = c.send(ctx, "/"+id, body, &item)
	}
	return item, err
}

func (c *Client) send(ctx context.Context, below string, body jsontext.Value, into any) error {
	response, err := c.endpoint.Below(ctx, approval.PathSuffix+below, body)
	if err != nil {
		return connect.Explain(c.endpoint, err)
	}
	var failure approval.Failure
	switch {
	case response.Status == http.StatusOK && json.Unmarshal(response.Body, into, mcpcore.Lenient...) == nil:
		return nil
	case json.Unmarshal(response.Body, &failure) == nil && failure.Detail != "":
		return errors.New(c.endpoint.Printable(failure.Detail))
	}
	return fmt.Errorf("this URL serves no approvals (status %d); give that of an endpoint whose overrides need approval, as in https://mcp.example.com/mcp", response.Status)
}
