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

// listTools shows a caller the tools that it may call. If the caller could not be
// identified it fails, since a host would cache a wrong list.
func listTools(c *call, all *catalog.Catalog) *mcpcore.Reply {
	portable, err := wantsPortableNames(c.query)
	if err != nil {
		return c.refuse(err)
	}
	tools, err := fromCursor(all, &c.message)
	if err != nil {
		return c.refuse(err)
	}
	if c.authErr != nil {
		return c.refuse(c.authErr)
	}

	page := make([]jsontext.Value, 0, min(len(tools), pageSize))
	var next string
	for _, tool := range tools {
		if !isListed(c, tool) {
			continue
		}
		if len(page) == pageSize {
			next = base64.RawURLEncoding.EncodeToString([]byte(tool.Name))
			break
		}
		page = append(page, tool.Definition(portable, c.replier.Version.Modern()))
	}
	return new(c.replier.Tools(page, next))
}

// isListed shows a stranger what any key would give it. Kenwea publishes its whole list.
func isListed(c *call, tool *catalog.Tool) bool {
	if c.caller.IsAnonymous() {
		return len(tool.Access) == 0 || c.endpoint.Kenwea
	}
	return tool.Admit(c.caller.Caller) == nil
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

func wantsPortableNames(query string) (bool, *mcpcore.Error) {
	parameters, _ := url.ParseQuery(query) // the gate ignores other parameters, even malformed ones
	names := parameters.Get("names")
	if names != "" && names != "portable" {
		return false, mcpcore.InvalidParams.Errorf("the URL has names=%s; write ?names=portable or leave it out", mcpcore.Quote(names))
	}
	return names == "portable", nil
}

// instructions spells the names of tools as the list does.
func instructions(tools *catalog.Catalog, query string) string {
	if portable, _ := wantsPortableNames(query); portable {
		return tools.Portable(tools.Instructions)
	}
	return tools.Instructions
}
