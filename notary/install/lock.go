package install

import "fmt"

// Locked is what a lock file says about a pin, beyond which bytes go where. It is never signed.
type Locked struct {
	Flaw Flaw

	// Elsewhere is set if the installer leaves it out on this platform. It is fetched and scanned all the same.
	Elsewhere bool
	// Bundled is set if it is said to come in the archive of a package above it. It is not fetched, and the plan confirms that.
	Bundled bool
	// Shrinkwrapped is set if the installer would follow a lock file in its archive.
	Shrinkwrapped bool
}

// A Flaw keeps a pin from being approved, whatever its archive holds.
type Flaw struct {
	Code   string // empty if there is no flaw
	Reason string // a sentence
}

// The codes of flaws.
const (
	// UnsupportedSource means that there is nothing to fetch from a registry.
	UnsupportedSource = "unsupported_dependency"
	// UnexpectedSource means that the installer would fetch it from somewhere else than its name says.
	UnexpectedSource = "unexpected_source"
	// MissingIntegrity means that no bytes are pinned.
	MissingIntegrity = "missing_integrity"
)

// Flawed returns a flaw with a formatted reason.
func Flawed(code, format string, args ...any) Flaw {
	return Flaw{Code: code, Reason: fmt.Sprintf(format, args...)}
}
