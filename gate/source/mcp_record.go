package source

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/catalog/lockfile"
	"mcpgate/gate/identity"
	"mcpgate/mcpcore"
)

// Record asks the server what it lists for a caller, or with nil for the gateway, and returns
// that as a lock file holds it. The flaws are of the tools that cannot be pinned.
// A server that takes callers' keys has an empty list for the gateway if it denies it.
func (m *MCP) Record(caller *identity.Caller) (lockfile.Source, []catalog.Flaw, *mcpcore.Error) {
	record := lockfile.Source{Tools: map[string]jsontext.Value{}}
	f := &fetch{MCP: m, query: Query{Kind: mcpcore.ToolList, Caller: caller}}
	defer f.close()
	got, err := f.run(m.ownerOf(caller))
	if f.server != nil {
		record.Instructions = f.server.Instructions
	}
	if err != nil {
		failure := m.explain(mcpcore.MethodListTools, err)
		if caller == nil && m.options.TakesCallersKeys && isDenial(failure) {
			return record, nil, nil
		}
		return record, nil, failure
	}

	definitions := map[string]jsontext.Value{}
	for _, item := range f.items {
		name, definition := lockfile.Split(item)
		definitions[name] = definition
	}
	flaws := slices.DeleteFunc(slices.Clone(got.contents.Flaws), func(f catalog.Flaw) bool { return !f.Withheld })
	for _, tool := range got.contents.Tools.Tools {
		// A name with two definitions has no digest. Its second one is among the flaws.
		if name := tool.UpstreamName; got.contents.Digests[name] != (lockfile.Digest{}) {
			record.Tools[name] = definitions[name]
		}
	}
	return record, flaws, nil
}
