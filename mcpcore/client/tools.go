package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// A List is every page of a tools/list.
type List struct {
	Tools []jsontext.Value
	// Problems are a gateway's reasons why tools may be missing.
	Problems []Problem
}

// A Problem is what is wrong with one of a gateway's sources. Its texts are untrusted.
type Problem struct {
	Source string `json:"source"`
	Text   string `json:"problem"`
}

// Has reports whether a tool is listed under exactly this name.
func (l List) Has(name string) bool {
	return slices.ContainsFunc(l.Tools, func(tool jsontext.Value) bool { return Text(tool, "name") == name })
}

// IsSearch reports whether the endpoint has more tools, to be found with [mcpcore.SearchTools].
func (l List) IsSearch() bool { return l.Has(mcpcore.SearchTools) && l.Has(mcpcore.CallTool) }

// ListTools connects, lists the tools, and disconnects.
func (c *Client) ListTools(ctx context.Context) (List, error) {
	conn, err := c.Open(ctx)
	if err != nil {
		return List{}, err
	}
	defer conn.Close(ctx)
	return conn.ListTools(ctx)
}

// ListTools reads every page of the list.
func (c *Conn) ListTools(ctx context.Context) (list List, _ error) {
	const maxPages = 1000
	var cursor *string
	for range maxPages {
		r, err := c.request(ctx, mcpcore.MethodListTools, params{Cursor: cursor})
		if err != nil {
			return List{}, err
		}
		var page struct {
			Tools      []jsontext.Value `json:"tools"`
			NextCursor *string          `json:"nextCursor"`
			Meta       struct {
				Problems []Problem `json:"mcpgate/problems"`
			} `json:"_meta"`
		}
		if json.Unmarshal(Member(r.Body, "result"), &page, mcpcore.Lenient...) != nil || page.Tools == nil {
			return List{}, errors.New("the answer to tools/list is not a list of tools; check that the URL is an MCP endpoint's")
		}
		list.Tools, cursor = append(list.Tools, page.Tools...), page.NextCursor
		if list.Problems == nil { // Later pages repeat them.
			list.Problems = page.Meta.Problems
		}
		// Only the modern version counts "" as a cursor.
		if cursor == nil || (*cursor == "" && c.Version < mcpcore.V20260728) {
			return list, nil
		}
	}
	return List{}, fmt.Errorf("tools/list has not ended after %d pages; tell the server's operator", maxPages)
}

// Search returns the definitions that [mcpcore.SearchTools] finds.
func (c *Conn) Search(ctx context.Context, query string) ([]jsontext.Value, error) {
	arguments, _ := json.Marshal(map[string]string{"query": query}, mcpcore.Lenient...) // This cannot fail on a string.
	r, err := c.request(ctx, mcpcore.MethodCallTool, params{Name: mcpcore.SearchTools, Arguments: arguments})
	if err != nil {
		return nil, err
	}
	var found struct {
		Tools []jsontext.Value `json:"tools"`
	}
	// Not every version has structuredContent.
	err = json.Unmarshal([]byte(Text(firstItem(Member(r.Body, "result", "content")), "text")), &found, mcpcore.Lenient...)
	return found.Tools, err
}

// Call calls a tool without arguments, and discards its result.
func (c *Conn) Call(ctx context.Context, tool string) error {
	_, err := c.request(ctx, mcpcore.MethodCallTool, params{Name: tool})
	return err
}
