package catalog

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Quota limits the calls to one tool, or to all that an override matches.
type Quota struct {
	Per  Scope
	Rate Rate
	// Shared names the tools whose calls count together. It is empty for a catalog's quota.
	Shared string
}

// A Scope says whose calls are counted together.
type Scope string

// The scopes of a quota. PerActor counts anonymous callers by address.
const (
	PerAddress Scope = "address"
	PerActor   Scope = "actor"
	PerAll     Scope = "all"
	// PerAnonymous counts all callers without a key together, and no others.
	PerAnonymous Scope = "anonymous"
)

var attributeScope = regexp.MustCompile(`^actor\.\w+$`)

// Attribute returns the NAME of the scope actor.NAME, which counts together the callers who agree in that attribute.
func (s Scope) Attribute() (name string, ok bool) { return strings.CutPrefix(string(s), "actor.") }

// Check says why s is not a scope, or returns nil.
func (s Scope) Check() error {
	if s == PerAddress || s == PerActor || s == PerAll || s == PerAnonymous || attributeScope.MatchString(string(s)) {
		return nil
	}
	return fmt.Errorf("per is %q: write address, actor, anonymous, all, or an attribute such as actor.team", string(s))
}

// A Rate is a number of calls in a window of time. A *Rate is a pflag.Value.
type Rate struct {
	Count  int
	Window time.Duration
}

const day = 24 * time.Hour

var windows = map[string]time.Duration{
	"s": time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
	"d": day, "day": day,
}

// ParseRate reads a rate such as 1200/m, 20/hour or 5/10s.
func ParseRate(text string) (Rate, error) {
	calls, per, _ := strings.Cut(strings.ToLower(text), "/")
	per = strings.TrimSpace(per)
	window, named := windows[per]
	if !named {
		window, _ = time.ParseDuration(per) // zero, and refused below, unless it is a duration
	}
	count, err := strconv.Atoi(strings.TrimSpace(calls))
	rate := Rate{count, window}
	if err != nil || !rate.valid() {
		return Rate{}, fmt.Errorf("%q is not a rate: write a count of at least 1 and a window, such as 20/s, 1200/m, 20/h, 500/d or 5/10s", text)
	}
	return rate, nil
}

func (r Rate) valid() bool { return r.Count >= 1 && r.Window >= time.Millisecond }

// String writes r as [ParseRate] reads it.
func (r Rate) String() string {
	for _, unit := range []string{"s", "m", "h", "d"} {
		if r.Window == windows[unit] {
			return fmt.Sprintf("%d/%s", r.Count, unit)
		}
	}
	return fmt.Sprintf("%d/%s", r.Count, r.Window)
}

// Set parses text into r.
func (r *Rate) Set(text string) error {
	rate, err := ParseRate(text)
	if err == nil {
		*r = rate
	}
	return err
}

// Type names a rate in a command's help.
func (*Rate) Type() string { return "rate" }
