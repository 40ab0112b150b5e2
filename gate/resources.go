package gate

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/source"
	"mcpgate/internal/panics"
	"mcpgate/mcpcore"
)

// serverNamedIn returns the server whose prefix a URI has, or nil.
func (e *Endpoint) serverNamedIn(uri string) *Mount {
	for _, m := range e.servers {
		if m.Prefix.URI != "" && strings.HasPrefix(uri, m.Prefix.URI) {
			return m
		}
	}
	return nil
}

// A resourceIndex finds the server of a URI that has no prefix, as those in a tool's result have none.
type resourceIndex struct {
	servers              []*Mount
	resources, templates listings
}

func (c *call) resourceIndex(freshness source.Freshness) resourceIndex {
	index := resourceIndex{servers: c.endpoint.servers}
	if len(index.servers) > 1 {
		var asking panics.WaitGroup
		asking.Go(func() { index.templates = c.lists(index.servers, mcpcore.TemplateList, freshness) })
		index.resources = c.lists(index.servers, mcpcore.ResourceList, freshness)
		asking.Wait()
	}
	return index
}

// serversOf returns the servers that list a URI, or else those with a template for
// it, or else those that use its scheme. A server with no prefix wins a tie, since
// there is no other way to name its resources.
func (x resourceIndex) serversOf(uri string) (servers []*Mount) {
	if len(x.servers) == 1 {
		return x.servers
	}
	scheme := source.Scheme(uri)
	for _, matches := range []func(listed string) bool{
		func(listed string) bool { return listed == uri },
		func(listed string) bool {
			start, _, isTemplate := strings.Cut(listed, "{")
			return isTemplate && strings.HasPrefix(uri, start)
		},
		func(listed string) bool { return scheme != "" && source.Scheme(listed) == scheme },
	} {
		for i, m := range x.servers {
			claims := func(item source.Item) bool { return matches(strings.TrimPrefix(item.Key, m.Prefix.URI)) }
			if slices.ContainsFunc(x.resources[i].items(), claims) || slices.ContainsFunc(x.templates[i].items(), claims) {
				servers = append(servers, m)
			}
		}
		if i := slices.IndexFunc(servers, hasNoPrefix); i >= 0 {
			return servers[i : i+1]
		}
		if len(servers) > 0 {
			return servers
		}
	}
	if bare := slices.DeleteFunc(slices.Clone(x.servers), func(m *Mount) bool { return !hasNoPrefix(m) }); len(bare) == 1 {
		return bare
	}
	return nil
}

func hasNoPrefix(m *Mount) bool { return m.Prefix.URI == "" }

// withReadableURIs changes a URI in a server's result only where the client could
// not use it as it is: that of a resource that was read under its prefixed URI, and a
// link that would lead to another server, or to none.
func withReadableURIs(c *call, result jsontext.Value) jsontext.Value {
	if c.record.method == mcpcore.MethodReadResource && c.uriPrefix != "" {
		return editItems(result, "contents", func(contents jsontext.Value) jsontext.Value { return prefixURI(c.uriPrefix, contents) })
	}
	if len(c.endpoint.servers) == 1 || hasNoPrefix(c.mount) || !bytes.Contains(result, []byte(`"resource_link"`)) {
		return result
	}

	index := sync.OnceValue(func() resourceIndex { return c.resourceIndex(source.Recent) })
	editLink := func(block jsontext.Value) jsontext.Value {
		if mcpcore.SelectText(block, []string{"type"}) != "resource_link" {
			return block
		}
		uri := mcpcore.SelectText(block, []string{"uri"})
		servers, scheme := index().serversOf(uri), source.Scheme(uri)
		leadsHere := len(servers) == 1 && servers[0] == c.mount && c.endpoint.serverNamedIn(uri) == nil
		if leadsHere || scheme == "http" || scheme == "https" { // a client fetches those itself
			return block
		}
		return prefixURI(c.mount.Prefix.URI, block)
	}
	if c.record.method == mcpcore.MethodGetPrompt {
		return editItems(result, "messages", func(message jsontext.Value) jsontext.Value {
			return mcpcore.Replace(message, "content", editLink(mcpcore.Select(message, []string{"content"})))
		})
	}
	return editItems(result, "content", editLink)
}

func prefixURI(prefix string, object jsontext.Value) jsontext.Value {
	return mcpcore.Replace(object, "uri", mcpcore.String(prefix+mcpcore.SelectText(object, []string{"uri"})))
}

// editItems returns an object in which each item of one array is edited.
func editItems(object jsontext.Value, array string, edit func(jsontext.Value) jsontext.Value) jsontext.Value {
	var items []jsontext.Value
	for item := range mcpcore.Items(mcpcore.Select(object, []string{array})) {
		items = append(items, edit(item))
	}
	return mcpcore.Replace(object, array, mcpcore.Array(items))
}
