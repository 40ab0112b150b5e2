package tool

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/kind"
	"mcpgate/mcpcore"
)

var sourceFiles = map[string]string{kind.Python.Name: "main.py", kind.JS.Name: "main.js"}

func (s *Service) export(ctx context.Context, tenant string, to api.Archive) error {
	names, err := toolNames(ctx, s.DB.Session, tenant)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := s.exportTool(ctx, tenant, name, to); err != nil {
			return err
		}
	}
	if err := s.exportCalls(ctx, "calls/made", "tenant", tenant, to); err != nil {
		return err
	}
	return s.exportCalls(ctx, "calls/received", "owner", tenant, to)
}

// exportTool writes each version as the arguments that would publish it again, with its source beside them.
func (s *Service) exportTool(ctx context.Context, tenant, name string, to api.Archive) error {
	var rows []struct {
		storedVersion
		CreatedAt int64 `db:"created_at"`
		Current   bool  `db:"is_current"`
	}
	err := s.DB.Select(ctx, &rows, `SELECT v.version, v.kind, v.created_at, v.spec, v.args_schema, v.wheels, v.version = t.current_version AS is_current
		FROM tools t JOIN tool_versions v ON v.tenant = t.tenant AND v.name = t.name WHERE t.tenant = $1 AND t.name = $2 ORDER BY v.version`, tenant, name)
	if err != nil {
		return err
	}
	type described struct {
		Version int64          `json:"version"`
		Created time.Time      `json:"created"`
		Current bool           `json:"current"`
		Schema  jsontext.Value `json:"args_schema"`
		Wheels  jsontext.Value `json:"wheels"`
	}
	var history []described
	for _, v := range rows {
		history = append(history, described{v.Number, timestamp(v.CreatedAt), v.Current, v.Schema, v.Wheels})
		folder := fmt.Sprintf("tools/%s/v%d/", name, v.Number)
		err := to.AddJSON(folder+"publish.json", struct {
			Name string         `json:"name"`
			Kind string         `json:"kind"`
			Spec jsontext.Value `json:"spec"`
		}{name, v.Kind, v.Spec})
		if file := sourceFiles[v.Kind]; err == nil && file != "" {
			err = to.Add(folder+file, []byte(mcpcore.SelectText(v.Spec, []string{"source"})))
		}
		if err != nil {
			return err
		}
	}
	return to.AddJSON("tools/"+name+"/history.json", history)
}

type exportedCall struct {
	ID       string `json:"id" db:"id"`
	Parent   string `json:"parent,omitzero" db:"parent"`
	Caller   string `json:"caller" db:"tenant"`
	Tool     string `json:"tool" db:"full_name"`
	Version  int64  `json:"version" db:"version"`
	Started  int64  `json:"started_unix_ms" db:"started_at"`
	Outcome  string `json:"outcome" db:"outcome"`
	Duration int64  `json:"duration_ms" db:"duration_ms"`
	CPU      int64  `json:"cpu_ms" db:"cpu_ms"`
	Log      string `json:"log,omitzero" db:"-"`
}

// exportCalls takes those in which a column names the tenant. Only a tool's owner gets a call's log.
func (s *Service) exportCalls(ctx context.Context, name, column, tenant string, to api.Archive) error {
	var last struct{ tool, id string }
	for number := 1; ; number++ {
		var rows []struct {
			exportedCall
			Name    string `db:"tool"`
			Printed []byte `db:"log"`
		}
		err := s.DB.Select(ctx, &rows, `SELECT id, parent, tenant, tool, coalesce(owner, tenant) || '.' || tool AS full_name, version, started_at, outcome, duration_ms, cpu_ms,
				CASE WHEN coalesce(owner, tenant) = $1 THEN log END AS log
			FROM calls WHERE `+column+` = $1 AND (tool, id) > ($2, $3) AND tool <> '' ORDER BY tool, id LIMIT 500`, tenant, last.tool, last.id)
		if len(rows) == 0 {
			return err
		}
		calls := make([]exportedCall, len(rows))
		for i, row := range rows {
			row.Log = string(row.Printed)
			calls[i], last.tool, last.id = row.exportedCall, row.Name, row.ID
		}
		if err := to.AddJSON(fmt.Sprintf("%s-%04d.json", name, number), calls); err != nil {
			return err
		}
	}
}
