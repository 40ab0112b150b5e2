//go:build linux && (amd64 || arm64)

package sandbox

import (
	"maps"
	"slices"
	"strings"

	"mcpgate/internal/printable"
)

const (
	maxEntries    = 64
	maxEntryBytes = 256
)

// A list is a bounded set of strings that a job controls.
type list struct {
	entries    map[string]bool
	overflowed bool
}

func (l *list) add(entry string) {
	entry = displayName(entry)
	switch {
	case l.entries == nil:
		l.entries = map[string]bool{entry: true}
	case len(l.entries) < maxEntries:
		l.entries[entry] = true
	case !l.entries[entry]:
		l.overflowed = true
	}
}

func (l *list) sorted(more ...string) []string {
	all := slices.AppendSeq(more, maps.Keys(l.entries))
	slices.Sort(all)
	return slices.Compact(all)
}

// displayName makes a name short and safe to print.
func displayName(s string) string {
	s = printable.Escape(s)
	if len(s) > maxEntryBytes {
		s = strings.ToValidUTF8(s[:maxEntryBytes-3], "") + "..."
	}
	return s
}

// evidence is what the supervisor has seen of one step.
type evidence struct {
	dns, network, programs, missing, credentials, writes, startup list

	uninspectable bool // some call was refused because its process could not be inspected

	networkAfterCredentials bool
}

// observed merges the evidence with what the [homeWatcher] found.
func (e *evidence) observed(opened, changed []string) Observed {
	if len(e.dns.entries) > 0 {
		delete(e.network.entries, resolver) // the host names are more useful than the resolver's address
	}
	return Observed{
		DNS:           e.dns.sorted(),
		Network:       e.network.sorted(),
		Programs:      e.programs.sorted(),
		Missing:       e.missing.sorted(),
		Credentials:   e.credentials.sorted(opened...),
		Writes:        e.writes.sorted(),
		StartupWrites: e.startup.sorted(changed...),
		Truncated: e.uninspectable || e.dns.overflowed || e.network.overflowed || e.programs.overflowed || e.missing.overflowed ||
			e.credentials.overflowed || e.writes.overflowed || e.startup.overflowed,
		NetworkAfterCredentials: e.networkAfterCredentials,
	}
}
