package diff

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/jsontree"
	"mcpgate/internal/printable"
)

// JSON writes the report for programs.
func (r *Report) JSON() string {
	counts := map[Level]int{}
	for _, level := range levels {
		counts[level] = r.Count(level)
	}
	text, _ := json.Marshal(struct { // A finding holds only values that can be encoded.
		Counts map[Level]int `json:"counts"`
		*Report
	}{counts, r}, json.Deterministic(true), jsontree.MarshalNumbers(), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return escapeLines(string(text)) + "\n"
}

// String writes the report for people. A change that several tools share is printed once.
func (r *Report) String() string {
	var order []entry
	tools := map[entry][]string{}
	for _, f := range r.Findings {
		e := entry{f.Level, f.Endpoint, f.Source, f.Field, f.Detail, valueText(f.Before), valueText(f.After)}
		if tools[e] == nil {
			order = append(order, e)
		}
		tools[e] = append(tools[e], f.Tool)
	}
	var lines []string
	for _, e := range order {
		lines = append(lines, e.lines(slices.Compact(tools[e]))...)
	}
	if len(lines) > 0 {
		lines = append(lines, "")
	}
	lines = append(lines, r.Caveats...)
	lines = append(lines, r.summary())
	var out strings.Builder
	for _, line := range lines {
		out.WriteString(printable.Escape(showWhitespace.Replace(line)) + "\n")
	}
	return out.String()
}

// showWhitespace escapes tabs, which [printable.Escape] keeps, so that a change
// between a tab and spaces is visible. It gives a line break its short escape.
var showWhitespace = strings.NewReplacer("\n", `\n`, "\t", `\u0009`)

// An entry is a finding without its tool.
type entry struct {
	level                                          Level
	endpoint, source, field, detail, before, after string
}

func (e entry) lines(tools []string) []string {
	parts := slices.DeleteFunc([]string{strings.Trim(e.endpoint+"/"+e.source, "/"), strings.Join(tools, ", "), e.field, e.detail}, func(part string) bool { return part == "" })
	lines := []string{fmt.Sprintf("%-9s %s", e.level, strings.Join(parts, ": "))}
	if e.before != "" {
		lines = append(lines, "          - "+e.before)
	}
	if e.after != "" {
		lines = append(lines, "          + "+e.after)
	}
	return lines
}

// valueText never truncates, since the end of a description can hide an instruction.
func valueText(value any) string {
	if text, ok := value.(string); ok || value == nil {
		return text
	}
	text, _ := json.Marshal(value, json.Deterministic(true), jsontree.MarshalNumbers()) // A finding holds only values that can be encoded.
	return string(text)
}

func (r *Report) summary() string {
	if len(r.Findings) == 0 {
		return "No changes."
	}
	return fmt.Sprintf("Breaking: %d. Looser: %d. Needing review: %d. Notes: %d.", r.Count(Breaking), r.Count(Looser), r.Count(Review), r.Count(Note))
}

// escapeLines is [printable.Escape] for text of several lines.
func escapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable.Escape(line)
	}
	return strings.Join(lines, "\n")
}
