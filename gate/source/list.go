package source

import (
	"net/netip"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/catalog/lockfile"
	"mcpgate/catalog/search"
	"mcpgate/gate/identity"
	"mcpgate/mcpcore"
)

// PathTokenHeader has the token in the URL that a client connected to.
const PathTokenHeader = "x-mcpgate-path-token"

// A Query asks a source for one of its lists.
type Query struct {
	Kind mcpcore.ListKind
	// Caller is nil for the gateway's own list, which is what a stranger sees.
	Caller  *identity.Caller
	Address netip.Addr
	// PathToken, if set, is sent in [PathTokenHeader]. The list is then kept apart from the caller's usual one.
	PathToken string

	Freshness Freshness
	// Arrived is when the client's request came in, and Deadline when it must go on without the list.
	Arrived, Deadline time.Time
	// Needed says that the request is for this source alone, so it waits even for one that is known to be slow.
	Needed bool
}

// Freshness says how old a list may be.
type Freshness int

// The degrees of freshness.
const (
	Known   Freshness = iota // whatever the source has; it asks no server
	Recent                   // good enough for a call, since a miss asks again
	Current                  // within the lifetime that the server gave it
	Fresh                    // asked for after the client's request arrived
)

// A List is what a source has of one kind.
type List struct {
	// Contents is nil only if Err is set.
	*Contents
	// Err says why the list is missing, or may be out of date.
	Err *mcpcore.Error
	// Denied are the tools that the server listed before it began to deny the caller, or nil.
	Denied *catalog.Catalog
	// Expires is zero for a list that only a reload changes.
	Expires time.Time
	// Private is set if the list is one caller's own, so that the caller may have chosen its names.
	Private      bool
	Instructions string
	// InstructionsReplaced is set if the server gives others than those that are pinned.
	InstructionsReplaced bool
}

// Contents are the items of a list, under their prefixed names. They never change.
type Contents struct {
	// Tools and Index are set in a list of tools, and Items in any other.
	Tools *catalog.Catalog
	Index func() *search.Index
	Items []Item
	// Unlisted, if set, returns a tool for a name that Tools lacks, or nil. The name has no prefix.
	Unlisted func(name string) *catalog.Tool
	// Flaws are what was wrong with the server's definitions.
	Flaws []catalog.Flaw
	// Digests has each definition's, by the tool's name at the server. Only a server's own list has them.
	Digests  map[string]lockfile.Digest
	Unpinned Unpinned

	derived *derivation // set in a list of tools
	digest  [32]byte    // of the server's definitions
	weight  uint32      // estimates the memory that they need
}

// Unpinned are the tools that a lock file, or a signed record, keeps out of a list. The zero value has none.
type Unpinned struct {
	// Names are those at the server.
	Names []string
	// Tools are what would be served if they were pinned.
	Tools *catalog.Catalog
}

// An Item is a prompt, a resource or a resource template.
type Item struct {
	// Key is the name of a prompt, or else the URI or its template, as the gateway lists it.
	Key        string
	Definition jsontext.Value
}

func newToolContents(tools *catalog.Catalog) *Contents {
	return &Contents{Tools: tools, derived: new(derivation), Index: sync.OnceValue(func() *search.Index { return search.NewIndex(tools.Tools) })}
}

// Fixed has the lists of a source whose tools are a catalog, the same for every caller.
type Fixed struct{ tools List }

// NewFixed returns the lists of a catalog.
func NewFixed(tools *catalog.Catalog) Fixed {
	return Fixed{List{Contents: newToolContents(tools), Instructions: tools.Instructions}}
}

// List returns the catalog. Every other kind of list is empty.
func (f Fixed) List(q Query) List {
	if q.Kind != mcpcore.ToolList {
		return List{Contents: &Contents{}}
	}
	return f.tools
}
