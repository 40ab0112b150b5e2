package tool

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/internal/jsontree"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

// maxRemovedNames is how many removed tools keep their last version's number, so that it is not used again.
const maxRemovedNames = 1000

type historyResult struct {
	Name     string        `json:"name"`
	Versions []pastVersion `json:"versions"`
}

type pastVersion struct {
	Version int64     `json:"version"`
	Kind    string    `json:"kind"`
	Created time.Time `json:"created"`
	// SHA256 is that of the source, or of the whole spec for a kind that has none.
	SHA256  string `json:"source_sha256"`
	Current bool   `json:"current"`
	// LimitedTo is set if a key with limits published it.
	LimitedTo jsontext.Value `json:"limited_to,omitzero"`
}

func (s *Service) history(ctx context.Context, caller *api.Caller, args named) (result historyResult, _ error) {
	current, err := findID(ctx, s.DB.Session, caller, args.Name, 0)
	if err != nil {
		return result, err
	}
	var rows []struct {
		storedVersion
		ID        string `db:"id"`
		CreatedAt int64  `db:"created_at"`
	}
	name := ownName(caller, args.Name)
	err = s.DB.Select(ctx, &rows, `SELECT id, version, kind, created_at, spec, publisher FROM tool_versions WHERE tenant = $1 AND name = $2 ORDER BY version DESC`, caller.Tenant, name)
	result.Name = fullName(caller.Tenant, name)
	for _, row := range rows {
		sum := sha256.Sum256([]byte(cmp.Or(mcpcore.SelectText(row.Spec, []string{"source"}), string(row.Spec))))
		past := pastVersion{Version: row.Number, Kind: row.Kind, Created: timestamp(row.CreatedAt), SHA256: fmt.Sprintf("%x", sum), Current: row.ID == current}
		if row.Publisher != "" {
			past.LimitedTo = jsontext.Value(row.Publisher)
		}
		result.Versions = append(result.Versions, past)
	}
	return result, err
}

type diffArgs struct {
	named
	From int64 `json:"from" jsonschema:"A version's number" schema:"minimum: 1"`
	To   int64 `json:"to" jsonschema:"A version's number" schema:"minimum: 1"`
}

type diffResult struct {
	Diff string `json:"diff"`
}

func (s *Service) diff(ctx context.Context, caller *api.Caller, args diffArgs) (diffResult, error) {
	from, err := s.find(ctx, caller, args.Name, args.From)
	if err != nil {
		return diffResult{}, err
	}
	to, err := s.find(ctx, caller, args.Name, args.To)
	if err != nil {
		return diffResult{}, err
	}
	label := func(v *version) string { return fmt.Sprintf("%s version %d", v.name, v.number) }
	return diffResult{printable.Cut(udiff.Unified(label(from), label(to), from.asLines(), to.asLines()), maxResultBytes/2)}, nil
}

// asLines writes a spec with its source as code, and not as one line of JSON.
func (v *version) asLines() string {
	fields := jsontree.Members(v.text)
	slices.SortFunc(fields, func(a, b jsontree.Member) int { return strings.Compare(a.Name, b.Name) })
	var out strings.Builder
	fmt.Fprintf(&out, "kind: %s\n", v.spec.Kind.Name)
	for _, field := range fields {
		switch field.Name {
		case "source":
			fmt.Fprintf(&out, "source:\n%s\n", strings.TrimSuffix(string(v.spec.Source), "\n"))
		case "component":
			fmt.Fprintf(&out, "component: %d bytes, SHA-256 %x\n", len(v.spec.Source), sha256.Sum256(v.spec.Source))
		default:
			indented, _ := jsontext.AppendFormat(nil, field.Value, jsontext.WithIndent("  "), jsontext.ReorderRawObjects(true)) // it was valid
			fmt.Fprintf(&out, "%s: %s\n", field.Name, indented)
		}
	}
	return out.String()
}

type rollbackArgs struct {
	named
	Version int64 `json:"version" jsonschema:"A number from host.tool.history" schema:"minimum: 1"`
}

func (s *Service) rollback(ctx context.Context, caller *api.Caller, args rollbackArgs) (rollbackArgs, error) {
	name := ownName(caller, args.Name)
	return rollbackArgs{named{fullName(caller.Tenant, name)}, args.Version}, s.DB.Write(ctx, caller.Tenant, func(tx database.Session) error {
		if _, err := findID(ctx, tx, caller, args.Name, args.Version); err != nil {
			return err
		}
		return s.Shares.Announcing(ctx, tx, caller, name, func() error {
			_, err := tx.Exec(ctx, `UPDATE tools SET current_version = $3 WHERE tenant = $1 AND name = $2`, caller.Tenant, name, args.Version)
			return err
		})
	})
}

type removeResult struct {
	Removed          string `json:"removed"`
	TriggersDisabled int64  `json:"triggers_disabled"`
}

func (s *Service) remove(ctx context.Context, caller *api.Caller, args named) (removeResult, error) {
	tenant, name := caller.Tenant, ownName(caller, args.Name)
	result := removeResult{Removed: name}
	err := s.DB.Write(ctx, tenant, func(tx database.Session) (err error) {
		if _, err := findID(ctx, tx, caller, args.Name, 0); err != nil {
			return err
		}
		if result.TriggersDisabled, err = s.PauseTriggers(ctx, tx, tenant, fullName(tenant, name)); err != nil {
			return err
		}
		if err := s.Shares.End(ctx, tx, caller, name); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `DELETE FROM tool_versions WHERE tenant = $1 AND name = $2`, tenant, name); err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `DELETE FROM tools WHERE tenant = $1 AND current_version = 0 AND name NOT IN (
			SELECT name FROM tools WHERE tenant = $1 AND current_version = 0 ORDER BY created_at DESC LIMIT $2)`, tenant, maxRemovedNames-1)
		if err == nil {
			_, err = tx.Exec(ctx, `UPDATE tools SET current_version = 0 WHERE tenant = $1 AND name = $2`, tenant, name)
		}
		return err
	})
	return result, err
}
