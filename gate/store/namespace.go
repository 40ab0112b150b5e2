package store

// A Namespace is one endpoint's part of the store.
type Namespace struct {
	*Store
	endpoint, prefix string
}

// Namespace returns the part of the store that belongs to the named endpoint.
func (s *Store) Namespace(endpoint string) *Namespace {
	return &Namespace{Store: s, endpoint: endpoint, prefix: "mcpgate:" + endpoint + ":"}
}
