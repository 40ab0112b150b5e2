package gate

import (
	"cmp"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/source"
	"mcpgate/gate/token"
)

// A Mount is a source as one endpoint serves it.
type Mount struct {
	// Name labels the source's metrics and audit lines.
	Name string
	// Prefix is the one that the source gives its names.
	Prefix source.Prefix
	Source Source
	// Destination is a digest of where the source sends calls. An approval holds only while it stays the same.
	Destination [32]byte
	// Relay sends what the proxy cannot. If it is nil, the proxy sends everything.
	Relay Relay
	// InProcess says that the source runs in this process, where only its relay can reach it.
	InProcess bool
	// Public lets anonymous callers call the tools of an MCP server, which then decides.
	Public bool
	// ClientHeaders are the names of those that a call passes on from its client.
	ClientHeaders []string
	// ForwardKey lets the source see each caller's own key.
	ForwardKey bool
	// Tokens is nil unless the upstream takes OAuth tokens.
	Tokens *token.Source
	// Trusted lets overrides believe what an MCP server says of its tools.
	Trusted bool
	// Lock is nil unless the source is an MCP server whose tools are pinned.
	Lock *Lock

	// rank decides a collision: the source with the lower rank keeps the name.
	rank int

	// These are set by [Mount.govern].
	origin    catalog.Origin
	overrides *catalog.Overrides
	steps     []step
	// itemTool stands for the source's prompts and resources. It is nil if they are denied.
	itemTool *catalog.Tool
}

// arrangeMounts ranks the sources. A name goes to a catalog before a server, since an
// operator has seen the catalog. Among servers it goes by the longer prefix, so that
// none can take a name in another's namespace, and then by the order of the config.
func (e *Endpoint) arrangeMounts() {
	for _, m := range e.Sources {
		m.govern(e)
	}
	e.mounts = e.Sources
	if e.Search {
		e.searchMount = newSearchMount(e)
		e.mounts = append([]*Mount{e.searchMount}, e.Sources...)
	}
	e.catalogs = slices.DeleteFunc(slices.Clone(e.mounts), (*Mount).isServer)
	e.servers = slices.DeleteFunc(slices.Clone(e.mounts), func(m *Mount) bool { return !m.isServer() })
	slices.SortStableFunc(e.servers, func(a, b *Mount) int { return cmp.Compare(len(b.Prefix.Name), len(a.Prefix.Name)) })
	for rank, m := range slices.Concat(e.catalogs, e.servers) {
		m.rank = rank
	}
}

func (e *Endpoint) hasPublicServer() bool {
	return slices.ContainsFunc(e.servers, func(m *Mount) bool { return m.Public })
}

func (m *Mount) isServer() bool {
	_, is := m.Source.(Server)
	return is
}

// cutPrefix returns a name without the source's prefix, if it has that in either spelling.
func (m *Mount) cutPrefix(name string) (rest string, found bool) {
	if rest, found = strings.CutPrefix(name, m.Prefix.Name); found {
		return rest, true
	}
	return strings.CutPrefix(name, catalog.PortableName(m.Prefix.Name))
}

// shown returns a caller as the source may see it.
func (m *Mount) shown(caller *identity.Caller) *identity.Caller {
	if m.ForwardKey || caller.UpstreamToken == "" {
		return caller
	}
	withoutKey := *caller
	withoutKey.UpstreamToken = ""
	return &withoutKey
}

// upstreamTitle names the source's upstream in a message.
func (m *Mount) upstreamTitle() string {
	if m.isServer() {
		return "the MCP server " + m.Name
	}
	return "the API"
}
