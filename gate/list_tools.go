package gate

import (
	"encoding/base64"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
)

// pageSize is generous, because some hosts read only the first page.
const pageSize = 200

// listTools shows a caller the tools that it may call. An unknown caller sees
// them all, and so learns what a key would give it.
func (x *Exchange) listTools(m *mcpcore.Message) (Verdict, *mcpcore.Error) {
	portable, err := x.portableNames()
	if err != nil {
		return Verdict{}, err
	}
	tools, err := fromCursor(x.endpoint.Catalog, m)
	if err != nil {
		return Verdict{}, err
	}
	caller, err := x.authenticate()
	if err.BlamesCredential() {
		return Verdict{}, err
	}

	page, next := make([]jsontext.Value, 0, min(len(tools), pageSize)), ""
	for _, tool := range tools {
		if caller != nil && tool.Admit(caller.Caller) != nil {
			continue
		}
		if len(page) == pageSize {
			next = base64.RawURLEncoding.EncodeToString([]byte(tool.Name))
			break
		}
		page = append(page, tool.Definition(portable))
	}
	return x.answer(x.replier.Tools(page, next))
}

// fromCursor returns the tools that are left to list. A cursor names the next
// tool, so it means the same to every replica and across a change of catalog.
func fromCursor(c *catalog.Catalog, m *mcpcore.Message) ([]*catalog.Tool, *mcpcore.Error) {
	cursor, err := m.Cursor()
	if cursor == "" {
		return c.Tools, err
	}
	name, _ := base64.RawURLEncoding.DecodeString(cursor)
	start := slices.Index(c.Tools, c.Lookup(string(name)))
	if start < 0 {
		return nil, mcpcore.InvalidParams.Errorf("params.cursor is not one that this server gave; list again without it")
	}
	return c.Tools[start:], nil
}

func (x *Exchange) portableNames() (bool, *mcpcore.Error) {
	query, _ := url.ParseQuery(x.query) // other parameters, good or bad, are none of ours
	names := query.Get("names")
	if names != "" && names != "portable" {
		return false, mcpcore.InvalidParams.Errorf("the URL has names=%s; write ?names=portable or leave it out", mcpcore.Quote(names))
	}
	return names == "portable", nil
}

// instructions name tools as the list does.
func (x *Exchange) instructions() string {
	tools := x.endpoint.Catalog
	if portable, _ := x.portableNames(); portable {
		return tools.Portable(tools.Instructions)
	}
	return tools.Instructions
}
