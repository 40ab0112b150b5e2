package catalog

import "mcpgate/catalog/redact"

// loosenOutput keeps the listed outputSchema true of results that are filtered or shortened.
// All callers get one definition, so it allows for every filter.
func (t *Tool) loosenOutput() {
	if t.server == nil || len(t.Filters) == 0 && t.MaxResultBytes == 0 { // only a server's tool has one
		return
	}
	d := membersOf(t.listed)
	schema := d.get("outputSchema")
	if schema == nil {
		return
	}
	changes := redact.Changes{Shorten: t.MaxResultBytes > 0}
	for _, f := range t.Filters {
		changes.Hide, changes.Keep = append(changes.Hide, f.Hide...), append(changes.Keep, f.Keep...)
	}
	if loose := changes.Loosen(schema); loose != nil {
		d = d.with("outputSchema", loose)
	} else {
		d = d.without("outputSchema")
	}
	t.listed = d.json()
	t.portable = renamed(t.listed, PortableName(t.Name))
}
