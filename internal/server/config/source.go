package config

import (
	"mcpgate/internal/yamlfile"
)

// sourceNodes returns a node for each source of an endpoint. In the short form, that is the endpoint itself.
func sourceNodes(endpoint *yamlfile.Node) []*yamlfile.Node {
	if list := endpoint.Get("sources"); list != nil {
		return list.Items()
	}
	return []*yamlfile.Node{endpoint}
}

func (l *loader) sources(endpoint *yamlfile.Node) (sources []Source) {
	for _, n := range sourceNodes(endpoint) {
		s := Source{Name: n.Get("name").Text()}
		if n != endpoint {
			s.Prefix = s.Name + "_"
			if prefix := n.Get("prefix"); prefix != nil {
				s.Prefix = prefix.Text()
			}
		}
		if mcp := n.Get("mcp"); mcp != nil {
			s.MCP, s.Upstream = l.mcp(mcp)
		} else {
			s.Catalog, s.Upstream = l.catalog(n.Get("catalog")), l.upstream(n.Get("upstream"))
			if n.Get("catalog") == nil || n.Get("upstream") == nil {
				n.Mistakef("this needs both catalog and upstream")
			}
		}
		sources = append(sources, s)
	}
	return sources
}

// forwardKeys decides which source serves identify.path, and which sources get callers' keys.
func forwardKeys(endpoint *yamlfile.Node, e Endpoint) {
	id := e.Auth.Identify
	if id == nil {
		return
	}
	for i, n := range sourceNodes(endpoint) {
		s := &e.Sources[i]
		if id.Path != "" && id.Source == "" && s.MCP == nil {
			id.Source = s.Name
		}
		s.ForwardKey = n.Get("forwardKey").Bool(id.ForwardKey && (e.ShortForm || s.Name == id.Source))
		if s.Name == id.Source {
			id.ForwardKey = s.ForwardKey
		}
	}
}
