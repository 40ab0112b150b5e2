package tool

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	// A call's log has the start of its output, and its error.
	maxOutputBytes  = 8 << 10
	maxFailureBytes = 4 << 10
	// maxLogsBytes bounds the lines of one answer.
	maxLogsBytes = 128 << 10
	logsPage     = 50
)

func outputLog(output string) string {
	if output == "" {
		return ""
	}
	return strings.TrimSuffix(printable.Cut(output, maxOutputBytes), "\n") + "\n"
}

func failureLog(failure *fault.Error) string {
	log := printable.Cut(failure.Detail, maxFailureBytes/4) + "\n"
	for _, field := range failure.Fields {
		if field.Name == "traceback" || field.Name == "body_excerpt" {
			return log + printable.Cut(mcpcore.SelectText(field.Value, nil), maxFailureBytes-len(log))
		}
	}
	return log
}

func splitLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines
}

type logsArgs struct {
	named
	Limit int `json:"limit,omitzero" jsonschema:"How many lines" schema:"minimum: 1, maximum: 1000, default: 20"`
}

type logsResult struct {
	Name  string   `json:"name"`
	Lines []string `json:"lines"`
}

type loggedCall struct {
	ID        string `db:"id"`
	Version   int64  `db:"version"`
	StartedAt int64  `db:"started_at"`
	Outcome   string `db:"outcome"`
	Duration  int64  `db:"duration_ms"`
	Log       []byte `db:"log"`
}

// lines are what the call logged, and then one for how it ended.
func (c loggedCall) lines() []string {
	end := fmt.Sprintf("%s in %d ms", c.Outcome, c.Duration)
	if c.Outcome == "" {
		end = "has not ended, or was interrupted"
	}
	return append(splitLines(string(c.Log)), fmt.Sprintf("%s version %d: %s", timestamp(c.StartedAt).Format(time.RFC3339), c.Version, end))
}

func (s *Service) logs(ctx context.Context, caller *api.Caller, args logsArgs) (result logsResult, _ error) {
	if _, err := findID(ctx, s.DB.Session, caller, args.Name, 0); err != nil {
		return result, err
	}
	name := ownName(caller, args.Name)
	lines, err := s.newestLines(ctx, caller.Tenant, name, args.Limit)
	slices.Reverse(lines)
	return logsResult{fullName(caller.Tenant, name), lines}, err
}

func (s *Service) newestLines(ctx context.Context, tenant, name string, limit int) (lines []string, _ error) {
	size := 0
	for before := "g"; ; { // after every hexadecimal id
		var page []loggedCall
		err := s.DB.Select(ctx, &page, `SELECT id, version, started_at, outcome, duration_ms, log FROM calls WHERE tenant = $1 AND owner IS NULL AND tool = $2 AND id < $3
			UNION ALL SELECT id, version, started_at, outcome, duration_ms, log FROM calls WHERE owner = $1 AND tool = $2 AND id < $3
			ORDER BY id DESC LIMIT $4`, tenant, name, before, logsPage)
		for _, c := range page {
			for _, line := range slices.Backward(c.lines()) {
				size += len(line)
				if size > maxLogsBytes || len(lines) == limit {
					return lines, nil
				}
				lines = append(lines, line)
			}
			before = c.ID
		}
		if len(page) < logsPage {
			return lines, err
		}
	}
}
