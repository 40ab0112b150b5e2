package tool

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/maypok86/otter/v2"

	"mcpgate/catalog"
	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/kind"
	"mcpgate/host/plan"
	"mcpgate/internal/violation"
	"mcpgate/mcpcore"
)

const maxCachedBytes = 64 << 20

// A version of a tool is ready to be called, and never changes. That of a spec under test has no name or number.
type version struct {
	name   string
	number int64
	// text is the spec as it was written.
	text   jsontext.Value
	spec   *kind.Spec
	schema catalog.Schema
	// publisher bounds what its code may do, if it is not nil.
	publisher *api.Grant
}

func newVersionCache() *otter.Cache[string, *version] {
	return otter.Must(&otter.Options[string, *version]{
		MaximumWeight: maxCachedBytes,
		Weigher:       func(_ string, v *version) uint32 { return uint32(2048 + 8*len(v.text) + v.schema.Size()) },
		// So that nothing of an erased tenant stays in memory.
		ExpiryCalculator: otter.ExpiryAccessing[string, *version](5 * time.Minute),
		Executor:         func(evict func()) { evict() },
	})
}

// ownName takes the caller's namespace off a tool's name, in either spelling.
func ownName(caller *api.Caller, name string) string {
	if parts := anyFullName.FindStringSubmatch(name); parts != nil && parts[1] == caller.Tenant {
		return parts[2]
	}
	return strings.TrimPrefix(name, caller.Tenant+".")
}

func fullName(tenant, name string) string { return tenant + "." + name }

// find returns a version of one of the caller's tools, or the current one for 0.
func (s *Service) find(ctx context.Context, caller *api.Caller, name string, number int64) (*version, error) {
	id, err := findID(ctx, s.DB.Session, caller, name, number)
	if err != nil {
		return nil, err
	}
	v, err := s.load(ctx, caller, id)
	if v == nil && err == nil { // pruned or removed just now
		return s.find(ctx, caller, name, number)
	}
	return v, err
}

// load returns the version with an id, or nil if it is gone. Compiling its schema takes one of the caller's turns.
func (s *Service) load(ctx context.Context, caller *api.Caller, id string) (*version, error) {
	if v, cached := s.versions.GetIfPresent(id); cached {
		return v, nil
	}
	var row storedVersion
	found, err := s.DB.Get(ctx, &row, `SELECT name, version, kind, spec, args_schema, wheels, publisher FROM tool_versions WHERE id = $1`, id)
	if !found {
		return nil, err
	}
	release, err := s.takeSchemaTurn(ctx, caller, 0)
	if err != nil {
		return nil, err
	}
	defer release()
	if v, cached := s.versions.GetIfPresent(id); cached {
		return v, nil
	}
	v, err := row.open()
	if err != nil {
		return nil, fault.Internal.Errorf("the host cannot read this version of the tool; publish it again").CausedBy(err)
	}
	s.versions.Set(id, v)
	return v, nil
}

// builtinName is the form of the host's own tools, and of those that only mcphost has.
var builtinName = regexp.MustCompile(`^(host|billing|admin)[._]`)

// FindOwn returns the name, without its namespace, of a tool that the caller has and its key reaches.
func FindOwn(ctx context.Context, from database.Session, caller *api.Caller, name string) (string, error) {
	_, err := findID(ctx, from, caller, name, 0)
	return ownName(caller, name), err
}

func findID(ctx context.Context, from database.Session, caller *api.Caller, name string, number int64) (id string, err error) {
	own, found := ownName(caller, name), false
	if err := caller.NeedTool(fullName(caller.Tenant, own)); err != nil {
		return "", err
	}
	switch {
	case !validName.MatchString(own):
	case number == 0:
		found, err = from.Get(ctx, &id, `SELECT v.id FROM `+currentVersions+` WHERE t.tenant = $1 AND t.name = $2`, caller.Tenant, own)
	default:
		found, err = from.Get(ctx, &id, `SELECT id FROM tool_versions WHERE tenant = $1 AND name = $2 AND version = $3`, caller.Tenant, own, number)
		if found {
			err = checkRetired(ctx, from, caller, name, id)
		}
	}
	if found || err != nil {
		return id, err
	}
	names, err := toolNames(ctx, from, caller.Tenant)
	if err != nil {
		return "", err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !caller.MayUse(fullName(caller.Tenant, name)) })
	switch similar := violation.SimilarName(own[:min(len(own), 100)], names); {
	case similar == own && number != 0:
		return "", fault.VersionNotFound.Errorf("%s has no version %d; host.tool.history lists those that are kept", own, number).With("version", number)
	case similar != "":
		return "", fault.ToolNotFound.Errorf("you have no tool named %s; did you mean %s?", mcpcore.Quote(name), similar)
	case IsFullName(own):
		return "", fault.ToolNotFound.Errorf("you have no tool named %s; another's must be shared with you, and then only its owner can test or change it", mcpcore.Quote(name))
	case builtinName.MatchString(name):
		return "", fault.ToolNotFound.Errorf("this host has no tool named %s; tools/list shows those that it has", mcpcore.Quote(name))
	}
	return "", fault.ToolNotFound.Errorf("you have no tool named %s; host.tool.list shows yours, and host.tool.publish adds one", mcpcore.Quote(name))
}

// currentVersions joins each tool, t, to its current version, v. A removed tool has none.
const currentVersions = `tools t JOIN tool_versions v ON v.tenant = t.tenant AND v.name = t.name AND v.version = t.current_version`

func toolNames(ctx context.Context, from database.Session, tenant string) (names []string, err error) {
	err = from.Select(ctx, &names, `SELECT name FROM tools WHERE tenant = $1 AND current_version > 0`, tenant)
	return names, err
}

type storedVersion struct {
	Name      string `db:"name"`
	Number    int64  `db:"version"`
	Kind      string `db:"kind"`
	Spec      []byte `db:"spec"`
	Schema    []byte `db:"args_schema"`
	Wheels    []byte `db:"wheels"`
	Publisher string `db:"publisher"`
}

func (row storedVersion) open() (*version, error) {
	k, err := kind.Find(row.Kind)
	if err != nil {
		return nil, err
	}
	spec, problems := k.Parse(row.Spec)
	if len(problems) > 0 {
		return nil, fmt.Errorf("the stored spec of %s: %w", row.Name, problems[0].Err)
	}
	spec.Schema = row.Schema
	if err := json.Unmarshal(row.Wheels, &spec.Wheels); err != nil {
		return nil, err
	}
	publisher, err := row.publisher()
	if err != nil {
		return nil, err
	}
	schema, err := catalog.NewSchema(row.Schema)
	return &version{row.Name, row.Number, row.Spec, spec, schema, publisher}, err
}

// add stores a version as its tool's current one, and returns its number. If the tool exists, it returns ifExists, unless that is nil.
func (s *Service) add(ctx context.Context, caller *api.Caller, v *version, ifExists error) (number int64, _ error) {
	err := s.DB.Write(ctx, caller.Tenant, func(tx database.Session) error {
		names, err := toolNames(ctx, tx, caller.Tenant)
		if err == nil && slices.Contains(names, v.name) {
			err = ifExists
		}
		if err := cmp.Or(err, checkToolQuota(caller, names, v.name)); err != nil {
			return err
		}
		return s.Shares.Announcing(ctx, tx, caller, v.name, func() (err error) {
			number, err = v.insert(ctx, tx, caller)
			return err
		})
	})
	return number, err
}

func (v *version) insert(ctx context.Context, tx database.Session, owner *api.Caller) (number int64, _ error) {
	wheels, err := json.Marshal(v.spec.Wheels)
	if err != nil {
		return 0, err
	}
	publisher, err := encodePublisher(v.publisher)
	if err != nil {
		return 0, err
	}
	tenant, now := owner.Tenant, time.Now().UnixMilli()
	_, err = tx.Get(ctx, &number, `INSERT INTO tools (tenant, name, current_version, last_version, created_at) VALUES ($1, $2, 1, 1, $3)
		ON CONFLICT (tenant, name) DO UPDATE SET current_version = tools.last_version + 1, last_version = tools.last_version + 1,
			created_at = CASE WHEN tools.current_version = 0 THEN excluded.created_at ELSE tools.created_at END
		RETURNING last_version`, tenant, v.name, now)
	if err != nil {
		return 0, err
	}
	_, err = tx.Exec(ctx, `INSERT INTO tool_versions (id, tenant, name, version, kind, created_at, description, args_schema, wheels, spec, publisher)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
		rand.Text(), tenant, v.name, number, v.spec.Kind.Name, now, []byte(describe(v.spec)), []byte(v.schema.JSON()), wheels, []byte(v.text), publisher)
	if err != nil {
		return 0, err
	}
	_, err = tx.Exec(ctx, `DELETE FROM tool_versions WHERE tenant = $1 AND name = $2 AND version <= $3`,
		tenant, v.name, number-max(1, owner.Plan.Limits[plan.VersionsMax]))
	return number, err
}
