package gate

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/source"
	"mcpgate/mcpcore"
)

// findItem does for a prompt or a resource what [findTool] and [validate] do for a
// tool: it finds the server, and has it build the request. The server checks the rest.
func findItem(_ context.Context, c *call) *mcpcore.Reply {
	if c.callsTool() {
		return nil
	}
	request := source.Call{Method: c.message.Method}
	err := addressItem(c, &request)
	if err == nil {
		err = authorizeItem(c)
	}
	if err == nil {
		c.listsFor([]*Mount{c.mount}, mcpcore.ToolList, source.Recent) // for its handshake
		err = c.buildRequest(request)
	}
	if err != nil {
		return c.refuse(err)
	}
	return nil
}

// authorizeItem gives the call what the overrides say of its whole source, and applies their access rules.
func authorizeItem(c *call) *mcpcore.Error {
	if c.mount.itemTool == nil {
		return mcpcore.Forbidden.Errorf("this endpoint does not serve the prompts and resources of %s", c.mount.Name)
	}
	c.tool = new(*c.mount.itemTool)
	c.tool.Name = c.message.Method
	return c.tool.Admit(c.caller.Caller)
}

// addressItem sets the call's source, and the params as that source knows them.
func addressItem(c *call, request *source.Call) (err *mcpcore.Error) {
	member := func(path ...string) jsontext.Value { return mcpcore.Select(c.message.Params, path) }
	switch c.message.Method {
	case mcpcore.MethodGetPrompt:
		request.Name, err = findPrompt(c, member("name"))
		request.Params.Add("name", mcpcore.String(request.Name))
		request.Params.Add("arguments", member("arguments"))
	case mcpcore.MethodReadResource:
		request.Name, err = findResource(c, member("uri"))
		request.Params.Add("uri", mcpcore.String(request.Name))
	default:
		field, find := "uri", findResource
		if mcpcore.SelectText(member("ref", "type"), nil) == "ref/prompt" {
			field, find = "name", findPrompt
		}
		var name string
		var ref mcpcore.Object
		name, err = find(c, member("ref", field))
		ref.Add("type", member("ref", "type"))
		ref.Add(field, mcpcore.String(name))
		request.Params.Add("ref", ref.JSON())
		request.Params.Add("argument", member("argument"))
		request.Params.Add("context", member("context"))
	}
	return err
}

// findPrompt returns the prompt's name at its server. The lists decide only if the prefix does not.
func findPrompt(c *call, value jsontext.Value) (string, *mcpcore.Error) {
	name := mcpcore.SelectText(value, nil)
	if value.Kind() != '"' {
		return "", mcpcore.InvalidParams.Errorf("name must be the name of a prompt")
	}
	servers := c.serversFor(name)
	for _, freshness := range []source.Freshness{source.Recent, source.Fresh} {
		if len(servers) < 2 {
			break
		}
		all := c.lists(servers, mcpcore.PromptList, freshness)
		if i := slices.IndexFunc(all, func(l listing) bool { return l.has(name) }); i >= 0 {
			servers = servers[i : i+1]
		}
	}
	if len(servers) != 1 {
		return "", mcpcore.UnknownPrompt.Errorf("there is no prompt named %s; prompts/list shows those there are", mcpcore.Quote(name))
	}
	c.mount = servers[0]
	name, _ = c.mount.cutPrefix(name)
	return name, nil
}

func (l listing) has(key string) bool {
	return slices.ContainsFunc(l.items(), func(item source.Item) bool { return item.Key == key })
}

// findResource returns the resource's URI at its server.
func findResource(c *call, value jsontext.Value) (string, *mcpcore.Error) {
	uri := mcpcore.SelectText(value, nil)
	if value.Kind() != '"' || uri == "" {
		return "", mcpcore.InvalidParams.Errorf("uri must be the URI of a resource")
	}
	if m := c.endpoint.serverNamedIn(uri); m != nil {
		c.mount, c.uriPrefix = m, m.Prefix.URI
		return strings.TrimPrefix(uri, m.Prefix.URI), nil
	}

	servers := c.resourceIndex(source.Recent).serversOf(uri)
	if len(servers) == 0 {
		servers = c.resourceIndex(source.Fresh).serversOf(uri)
	}
	if len(servers) == 1 {
		c.mount = servers[0]
		return uri, nil
	}
	err := mcpcore.UnknownResource.Errorf("there is no resource at %s; resources/list shows those there are", mcpcore.Quote(uri))
	if len(servers) > 1 {
		err.Detail = "several sources may have that resource; say which, as in " + mcpcore.Quote(servers[0].Prefix.URI+uri)
	}
	var data mcpcore.Object
	data.Add("uri", value)
	err.Data = data.JSON()
	return "", err
}
