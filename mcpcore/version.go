package mcpcore

// A Version is a revision of the protocol. Versions are dates, so they compare
// as strings.
type Version string

// The versions that are served.
const (
	V20250326 Version = "2025-03-26"
	V20250618 Version = "2025-06-18"
	V20251125 Version = "2025-11-25"
	V20260728 Version = "2026-07-28"
)

// Versions lists the served versions, newest first.
var Versions = []Version{V20260728, V20251125, V20250618, V20250326}

// Modern reports whether v is of the era without a handshake or sessions.
func (v Version) Modern() bool { return v == V20260728 }

func (v Version) legacy() bool { return v == V20251125 || v == V20250618 || v == V20250326 }
