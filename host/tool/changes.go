package tool

import (
	"bytes"
	"context"
	"slices"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/kind"
	"mcpgate/host/share"
	"mcpgate/internal/jsontree"
)

// announcing runs a step that makes another version of a tool the current one, and tells those who use the tool what that changes for them.
func (s *Service) announcing(ctx context.Context, tx database.Session, owner *api.Caller, name string, step func() error) error {
	users, err := share.Users(ctx, tx, owner.Tenant, name)
	if err != nil {
		return err
	}
	if len(users) == 0 {
		return step()
	}
	var before, after storedVersion
	const current = `SELECT v.version, v.kind, v.spec, v.args_schema FROM ` + currentVersions + ` WHERE t.tenant = $1 AND t.name = $2`
	if _, err := tx.Get(ctx, &before, current, owner.Tenant, name); err != nil {
		return err
	}
	if err := step(); err != nil {
		return err
	}
	if _, err := tx.Get(ctx, &after, current, owner.Tenant, name); err != nil {
		return err
	}
	changes := changesBetween(before.traits(), after.traits())
	if len(changes) == 0 {
		return nil
	}
	return s.Shares.Announce(ctx, tx, owner, users, name, after.Number, changes)
}

// traits are what a tool's users rely on.
type traits struct {
	schema  []byte
	network bool
	secrets []string
}

func (row storedVersion) traits() (t traits) {
	schema, _ := jsontree.Decode(row.Schema) // it was checked at publish
	t.schema = jsontree.Canonical(schema)
	if k, err := kind.Find(row.Kind); err == nil {
		spec, _ := k.Parse(row.Spec)
		t.network, t.secrets = spec.Network || k == kind.HTTP, spec.Secrets
	}
	return t
}

func changesBetween(before, after traits) (changes []share.Change) {
	if !bytes.Equal(before.schema, after.schema) {
		changes = append(changes, share.NewSchema)
	}
	if after.network && !before.network {
		changes = append(changes, share.GainsNetwork)
	}
	if slices.ContainsFunc(after.secrets, func(name string) bool { return !slices.Contains(before.secrets, name) }) {
		changes = append(changes, share.GainsSecrets)
	}
	return changes
}
