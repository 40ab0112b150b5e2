package gate

import (
	"context"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/gate/source"
	"mcpgate/mcpcore"
)

// pageSize is generous, because some hosts read only the first page.
const pageSize = 200

// list shows a caller one page of what the sources have for it. If the caller could
// not be identified it fails, since a host would cache a wrong list.
func list(ctx context.Context, c *call, kind mcpcore.ListKind) *mcpcore.Reply {
	portable, err := wantsPortableNames(c)
	if err != nil {
		return c.refuse(err)
	}
	cursor, err := c.message.Cursor()
	switch {
	case err != nil:
		return c.refuse(err)
	case c.authErr != nil:
		return c.refuse(c.authErr)
	case kind != mcpcore.ToolList && c.isStranger() && c.endpoint.hasPublicServer(): // a 401 would send a welcome client off to sign in
		return new(c.replier.List(kind, mcpcore.Page{}))
	case kind != mcpcore.ToolList && c.isStranger(): // the names of resources are data
		return c.refuse(c.endpoint.Auth.Challenge())
	}

	all := c.lists(c.endpoint.mounts, kind, listFreshness(c, cursor))
	if err := revokedMeanwhile(ctx, c, all); err != nil {
		return c.refuse(err)
	}
	var items []source.Item
	var collisions []collision
	if kind == mcpcore.ToolList {
		items, collisions = listedTools(c, all, portable), all.toolCollisions()
	} else {
		items, collisions = all.items()
	}
	c.gate.logCollisions(c.endpoint, collisions)
	c.gate.reportOverrides(c.endpoint)

	page, err := pageFrom(cursor, items)
	if err != nil {
		return c.refuse(err)
	}
	page.TTL, page.Problems = all.ttl(), c.problemsOf(all, collisions)
	return new(c.replier.List(kind, page))
}

// revokedMeanwhile checks a key again, past the cache, if a source that was sent it gave no list.
func revokedMeanwhile(ctx context.Context, c *call, all listings) *mcpcore.Error {
	if !c.caller.Revocable || !slices.ContainsFunc(all, func(l listing) bool { return l.Err != nil && l.mount.ForwardKey }) {
		return nil
	}
	if err := c.identifyAgain(ctx); err.BlamesCredential() {
		return err
	}
	return nil
}

// listFreshness keeps a caller from making servers list faster than it may call them.
// Later pages come from the list that gave the first.
func listFreshness(c *call, cursor string) source.Freshness {
	sameForAll := c.isStranger() && c.pathKind != tokenPath
	if cursor != "" || len(c.endpoint.servers) == 0 || sameForAll || c.takeLocalRate("lists of "+c.caller.ID) > 0 {
		return source.Recent
	}
	return source.Current
}

func listedTools(c *call, all listings, portable bool) (items []source.Item) {
	for _, tool := range all.tools() {
		if isVisible(c, tool) && c.endpoint.keepsListed(tool) {
			items = append(items, source.Item{Key: tool.Name, Definition: tool.Definition(portable, c.replier.Version.Modern())})
		}
	}
	return items
}

// isVisible shows a stranger what any key would give it. Kenwea publishes its whole list.
func isVisible(c *call, tool *catalog.Tool) bool {
	if c.caller.IsAnonymous() {
		return (len(tool.Access) == 0 || c.endpoint.Kenwea) && tool.MeetsOverrides(c.caller.Caller)
	}
	return tool.Admit(c.caller.Caller) == nil
}

// pageFrom returns the page that a cursor starts. A cursor names the next item,
// so it means the same to every replica and across a change of the list.
func pageFrom(cursor string, items []source.Item) (page mcpcore.Page, _ *mcpcore.Error) {
	if cursor != "" {
		key, _ := base64.RawURLEncoding.DecodeString(cursor)
		start := slices.IndexFunc(items, func(item source.Item) bool { return item.Key == string(key) })
		if start < 0 {
			return page, mcpcore.InvalidParams.Errorf("params.cursor is not one that this server gave; list again without it")
		}
		items = items[start:]
	}
	if len(items) > pageSize {
		items, page.NextCursor = items[:pageSize], base64.RawURLEncoding.EncodeToString([]byte(items[pageSize].Key))
	}
	page.Items = make([]jsontext.Value, len(items))
	for i, item := range items {
		page.Items[i] = item.Definition
	}
	return page, nil
}

func wantsPortableNames(c *call) (bool, *mcpcore.Error) {
	parameters, _ := url.ParseQuery(c.query) // the gate ignores other parameters, even malformed ones
	names := parameters.Get("names")
	if names != "" && names != "portable" {
		return false, mcpcore.InvalidParams.Errorf("the URL has names=%s; write ?names=portable or leave it out", mcpcore.Quote(names))
	}
	return names == "portable" || c.endpoint.PortableNames, nil
}

// maxInstructionsBytes limits what one MCP server can put in every model's context.
const maxInstructionsBytes = 16 << 10

// instructions joins those of the sources, and spells the names of tools as the list does.
func instructions(c *call) string {
	portable, _ := wantsPortableNames(c)
	var parts []string
	for _, m := range c.endpoint.mounts {
		own := ownTools(m)
		text := strings.TrimSpace(own.Instructions)
		if m.isServer() {
			text = strings.ToValidUTF8(text[:min(len(text), maxInstructionsBytes)], "")
		}
		if text == "" || !c.mayUse(m) {
			continue
		}
		if m.Prefix.Name != "" {
			prefix := m.Prefix.Name
			if portable {
				prefix = catalog.PortableName(prefix)
			}
			text = "# " + m.Name + "\nThe names of these tools start with " + prefix + " here.\n\n" + text
		}
		if portable && own.Contents != nil {
			text = own.Tools.Portable(text)
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "\n\n")
}
