//go:build linux && (amd64 || arm64)

package sandbox

import (
	"maps"
	"slices"
	"strings"
	"unicode"
)

const (
	maxEntries    = 64
	maxEntryBytes = 256
)

// list is a bounded set of strings that a job chose.
type list struct {
	entries    map[string]bool
	overflowed bool
}

func (l *list) add(entry string) {
	entry = printable(entry)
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

// printable makes a name short, valid UTF-8, and unable to move a cursor or start a line.
func printable(s string) string {
	s = strings.Map(func(r rune) rune {
		if r == unicode.ReplacementChar || !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, s)
	if len(s) > maxEntryBytes {
		s = strings.ToValidUTF8(s[:maxEntryBytes-3], "") + "..."
	}
	return s
}

// evidence is what the supervisor has seen of one step.
type evidence struct {
	dns, network, programs, missing, credentials, writes, startup list

	blind bool // some call was refused because its process could not be inspected
}

// observed merges the evidence with the tripwires' findings.
func (e *evidence) observed(opened, changed []string) Observed {
	if len(e.dns.entries) > 0 {
		delete(e.network.entries, resolver) // the names say it better
	}
	return Observed{
		DNS:           e.dns.sorted(),
		Network:       e.network.sorted(),
		Programs:      e.programs.sorted(),
		Missing:       e.missing.sorted(),
		Credentials:   e.credentials.sorted(opened...),
		Writes:        e.writes.sorted(),
		StartupWrites: e.startup.sorted(changed...),
		Truncated: e.blind || e.dns.overflowed || e.network.overflowed || e.programs.overflowed || e.missing.overflowed ||
			e.credentials.overflowed || e.writes.overflowed || e.startup.overflowed,
	}
}
