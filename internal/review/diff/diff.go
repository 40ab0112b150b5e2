// Package diff reports what changes between two configs, catalogs or lists of
// tools. docs/reviewing.md is its manual.
//
// Each side is read into settings: the file's JSON tree, with the defaults filled
// in. Tables map each field to a judge, a function that classifies a change to it.
// The tree is untyped on purpose. A field that a format gains later is compared
// before it has a judge, and any change to it needs review.
package diff

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/connect"
	"mcpgate/internal/jsontree"
)

// A Level says how serious a change is.
type Level string

// The levels of a finding.
const (
	// Breaking is a change that fails calls which work today. A stricter check is one.
	Breaking Level = "breaking"
	// Looser is a check that lets more calls through.
	Looser Level = "looser"
	// Review is a change whose effect cannot be decided.
	Review Level = "review"
	// Note is a change that neither breaks nor loosens anything.
	Note Level = "note"
)

var levels = []Level{Breaking, Looser, Review, Note}

// A Finding is one change.
type Finding struct {
	Level    Level  `json:"level"`
	Endpoint string `json:"endpoint,omitzero"`
	Source   string `json:"source,omitzero"`
	Tool     string `json:"tool,omitzero"`
	Field    string `json:"field,omitzero"`
	Detail   string `json:"detail"`
	Before   any    `json:"before,omitzero"`
	After    any    `json:"after,omitzero"`
}

// A Report holds the findings, the most serious first.
type Report struct {
	Findings []Finding `json:"findings"`
	// Caveats say what could not be compared.
	Caveats []string `json:"caveats"`
}

// Count returns the number of findings at any of the given levels.
func (r *Report) Count(at ...Level) (n int) {
	for _, f := range r.Findings {
		if slices.Contains(at, f.Level) {
			n++
		}
	}
	return n
}

// FailingLevels returns the levels that fail under a value of --fail-on.
func FailingLevels(failOn string) ([]Level, error) {
	switch failOn {
	case "breaking":
		return []Level{Breaking, Looser}, nil
	case "review":
		return []Level{Breaking, Looser, Review}, nil
	case "any":
		return []Level{Breaking, Looser, Review, Note}, nil
	}
	return nil, fmt.Errorf("--fail-on is %q: write breaking, review or any", failOn)
}

// ExitCode is 2 if a change is breaking or looser, 3 if one is at another failing level, and otherwise 0.
func (r *Report) ExitCode(failing []Level) int {
	switch {
	case r.Count(Breaking, Looser) > 0:
		return 2
	case r.Count(failing...) > 0:
		return 3
	}
	return 0
}

func (r *Report) caveat(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Caveats, text) {
		r.Caveats = append(r.Caveats, text)
	}
}

// Compare reads two sources and reports what changes from the first to the second.
// A source is a URL, builtin:NAME, a file's name, or - for standard input. If only
// one is a config, endpoint names its endpoint, and may be empty if it has just one.
func (r Reader) Compare(ctx context.Context, oldSource, newSource, endpoint string) (*Report, error) {
	twoURLs := looksLikeURL.MatchString(oldSource) && looksLikeURL.MatchString(newSource)
	r.keyIsAmbiguous = r.Client.KeyURL == "" && twoURLs && !connect.SameEndpoint(oldSource, newSource)
	before, err := r.withKey(r.OldKey).read(ctx, oldSource)
	if err != nil {
		return nil, errors.New("cannot use OLD:\n" + escapeLines(err.Error()))
	}
	after, err := r.withKey(r.NewKey).read(ctx, newSource)
	if err != nil {
		return nil, errors.New("cannot use NEW:\n" + escapeLines(err.Error()))
	}
	return compareSides(before, after, endpoint)
}

func compareSides(before, after *side, endpoint string) (*Report, error) {
	r := new(Report)
	for _, caveat := range slices.Concat(before.caveats, after.caveats) {
		r.caveat("%s", caveat)
	}
	wasConfig, isConfig := before.tools == nil, after.tools == nil
	switch {
	case before.keys != nil && after.keys != nil:
		scope{report: r, field: "keys"}.compareKeys(before.keys.entries, after.keys.entries)
	case before.keys != nil || after.keys != nil:
		return nil, errors.New("only one side is a key file: compare two key files, or two configs")
	case before.lock != nil && after.lock != nil:
		scope{report: r}.compareLockFiles(before.lock, after.lock)
	case before.lock != nil || after.lock != nil:
		return nil, errOneLock
	case wasConfig == isConfig && endpoint != "":
		return nil, errors.New("--endpoint is for comparing a config with something that is not one: drop it")
	case wasConfig && isConfig:
		scope{report: r}.compareEndpoints(before.endpoints, after.endpoints)
	case wasConfig || isConfig:
		if err := (scope{report: r}).compareWithConfig(before, after, endpoint); err != nil {
			return nil, err
		}
	default:
		s := scope{report: r}
		old, now := s.listedOnly(before.tools, after.tools)
		now, old = s.listedOnly(now, old)
		s.compareTools(old, now)
	}
	r.sort()
	return r, nil
}

func (r *Report) sort() {
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return slices.Index(levels, a.Level) - slices.Index(levels, b.Level) })
}

// Add merges another report into r.
func (r *Report) Add(other *Report) {
	r.Findings, r.Caveats = append(r.Findings, other.Findings...), append(r.Caveats, other.Caveats...)
	r.sort()
}

// A scope adds findings about one endpoint, source, tool or field to a report.
type scope struct {
	report                        *Report
	endpoint, source, tool, field string
}

func (s scope) in(field string) scope {
	s.field = strings.TrimPrefix(s.field+"."+field, ".")
	return s
}

func (s scope) add(level Level, format string, args ...any) {
	s.show(level, fmt.Sprintf(format, args...), nil, nil)
}

// show adds a finding with its values, which must hold no secret.
func (s scope) show(level Level, detail string, before, after any) {
	s.report.Findings = append(s.report.Findings, Finding{level, s.endpoint, s.source, s.tool, s.field, detail, before, after})
}

// settings are the effective values of some part of a side, by field.
type settings = jsontree.Object
