// Package diff reports what changes between two configs, catalogs or lists of
// tools. docs/reviewing.md is its manual.
//
// Each side becomes settings: the file as it is written, with the defaults
// filled in. A table gives each field its judge. A field that has none, such as
// one that the format gains later, needs review whenever it changes.
package diff

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/review"
)

// A Level says what a change calls for.
type Level string

// The levels of a finding.
const (
	// Breaking is a change that fails calls which work today. A tighter gate is one.
	Breaking Level = "breaking"
	// Looser is a gate that now lets more through.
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
	Tool     string `json:"tool,omitzero"`
	Field    string `json:"field,omitzero"`
	Detail   string `json:"detail"`
	Before   any    `json:"before,omitzero"`
	After    any    `json:"after,omitzero"`
}

// A Report holds the findings, the gravest first.
type Report struct {
	Findings []Finding `json:"findings"`
	// Caveats say what could not be compared.
	Caveats []string `json:"caveats"`
}

// Count is the number of findings at any of some levels.
func (r *Report) Count(at ...Level) (n int) {
	for _, f := range r.Findings {
		if slices.Contains(at, f.Level) {
			n++
		}
	}
	return n
}

func (r *Report) caveat(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Caveats, text) {
		r.Caveats = append(r.Caveats, text)
	}
}

// Compare reports what changes from before to after. Where only one side is a
// config, the name picks its endpoint, and may be empty if it has just one.
func Compare(before, after *Side, endpoint string) (*Report, error) {
	r := new(Report)
	for _, caveat := range slices.Concat(before.caveats, after.caveats) {
		r.caveat("%s", caveat)
	}
	wasConfig, isConfig := before.tools == nil, after.tools == nil
	switch {
	case wasConfig == isConfig && endpoint != "":
		return nil, errors.New("--endpoint is for comparing a config with something that is not one: drop it")
	case wasConfig && isConfig:
		scope{report: r}.compareEndpoints(before.endpoints, after.endpoints)
	default:
		old, oldErr := before.pick(endpoint)
		now, nowErr := after.pick(endpoint)
		if err := cmp.Or(oldErr, nowErr); err != nil {
			return nil, err
		}
		if wasConfig != isConfig {
			r.caveat("Only one side is a config, so its upstream, auth and limits were not compared.")
		}
		scope{report: r}.compareTools(old, now)
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return slices.Index(levels, a.Level) - slices.Index(levels, b.Level) })
	return r, nil
}

func (s *Side) pick(name string) (*toolset, error) {
	if s.tools != nil {
		return s.tools, nil
	}
	var names []string
	for _, e := range s.endpoints {
		if e.Name == name || name == "" && len(s.endpoints) == 1 {
			return e.tools, nil
		}
		names = append(names, e.Name)
	}
	return nil, fmt.Errorf("say which endpoint of the config to compare: give --endpoint one of %s", strings.Join(names, ", "))
}

// A scope is the part of a side that findings are about.
type scope struct {
	report                *Report
	endpoint, tool, field string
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
	s.report.Findings = append(s.report.Findings, Finding{level, s.endpoint, s.tool, s.field, detail, before, after})
}

// settings are the effective values of some part of a side, by field.
type settings = review.Object
