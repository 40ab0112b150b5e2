// Package secret keeps tenants' secrets, sealed with the host's master key.
package secret

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
)

// A Store is safe for concurrent use.
type Store struct {
	db     *database.DB
	master MasterKeys
	keys   atomic.Pointer[[]key]
}

// Values returns a tenant's secrets in the clear, by name.
func (s *Store) Values(ctx context.Context, tenant string) (map[string]string, error) {
	var records []record
	if err := s.db.Select(ctx, &records, `SELECT tenant, name, key_id, sealed FROM secrets WHERE tenant = $1`, tenant); err != nil {
		return nil, err
	}
	values := make(map[string]string, len(records))
	for _, r := range records {
		value, err := s.open(r)
		if err != nil {
			return nil, fault.Internal.Errorf("the host cannot open the secret %s; set it again, or give the operator this request's id", r.Name).CausedBy(err)
		}
		values[r.Name] = value
	}
	return values, nil
}

func (s *Store) open(r record) (string, error) {
	key, err := s.key(r.KeyID)
	if err != nil {
		return "", err
	}
	return key.open(r)
}

// Names returns those of a tenant's secrets, sorted.
func (s *Store) Names(ctx context.Context, tenant string) ([]string, error) {
	return names(ctx, s.db.Session, tenant)
}

func names(ctx context.Context, from database.Session, tenant string) (names []string, err error) {
	err = from.Select(ctx, &names, `SELECT name FROM secrets WHERE tenant = $1`, tenant)
	slices.Sort(names) // PostgreSQL's order depends on its locale
	return names, err
}

// Usage returns how many secrets a tenant has.
func (s *Store) Usage(ctx context.Context, tenant string) ([]plan.Use, error) {
	names, err := s.Names(ctx, tenant)
	return []plan.Use{{Quota: plan.SecretsMax, Used: int64(len(names))}}, err
}

// Part has host.secret.*.
func (s *Store) Part() api.Part { return api.Part{Tools: s.tools(), Usage: s.Usage, Export: s.export} }

// export gives the names, and never a value.
func (s *Store) export(ctx context.Context, tenant string, to api.Archive) error {
	names, err := s.Names(ctx, tenant)
	if err != nil {
		return err
	}
	return to.AddJSON("secrets.json", listResult{names})
}

func (s *Store) tools() []*api.Tool {
	return []*api.Tool{
		api.Define(api.Tool{
			Name: "host.secret.set", Scope: api.SecretsWrite, Alias: true, Write: true,
			Description: "Store or replace a secret, such as an API token. It is never returned. An http tool uses it as {{ secret.NAME }}. " +
				"Code that lists it in its spec's secrets gets the variable SECRET_<NAME>, in upper case.",
		}, s.set),
		api.Define(api.Tool{Name: "host.secret.list", Scope: api.SecretsWrite, Alias: true, Description: "List the names of your secrets."}, s.list),
		api.Define(api.Tool{
			Name: "host.secret.delete", Scope: api.SecretsWrite, Alias: true, Write: true, Destructive: true,
			Description: "Delete a secret. Tools that use it fail until it is set again.",
		}, s.delete),
	}
}

type named struct {
	Name string `json:"name" jsonschema:"Letters, digits and underscores" schema:"pattern: '^[A-Za-z_][A-Za-z0-9_]{0,63}$'"`
}

type setArgs struct {
	named
	Value string `json:"value" schema:"minLength: 1, maxLength: 16384"`
}

type setResult struct {
	named
	Set bool `json:"set"`
}

func (s *Store) set(ctx context.Context, caller *api.Caller, args setArgs) (setResult, error) {
	if strings.ContainsRune(args.Value, 0) {
		return setResult{}, fault.ArgsInvalid.Errorf("value has a NUL character, which no variable can hold; encode it in base64").With("field", "value")
	}
	return setResult{args.named, true}, s.db.Write(ctx, caller.Tenant, func(tx database.Session) error {
		have, err := names(ctx, tx, caller.Tenant)
		if err != nil {
			return err
		}
		switch i := slices.IndexFunc(have, func(name string) bool { return strings.EqualFold(name, args.Name) }); {
		case i >= 0 && have[i] != args.Name:
			return fault.InvalidParams.Errorf("you have a secret named %s, which makes the same variable; use that spelling, or another name", have[i])
		case i < 0 && int64(len(have)) >= caller.Plan.Limits[plan.SecretsMax]:
			return caller.Plan.Exceeded(fault.QuotaExceeded, plan.SecretsMax, int64(len(have)), "remove one with host.secret.delete")
		}
		key, err := s.sealingKey(ctx, tx)
		if err != nil {
			return err
		}
		r := key.seal(caller.Tenant, args.Name, args.Value)
		_, err = tx.Exec(ctx, `INSERT INTO secrets (tenant, name, key_id, sealed) VALUES ($1, $2, $3, $4)
			ON CONFLICT (tenant, name) DO UPDATE SET key_id = excluded.key_id, sealed = excluded.sealed`, r.Tenant, r.Name, r.KeyID, r.Sealed)
		return err
	})
}

type listResult struct {
	Names []string `json:"names"`
}

func (s *Store) list(ctx context.Context, caller *api.Caller, _ struct{}) (listResult, error) {
	names, err := s.Names(ctx, caller.Tenant)
	return listResult{names}, err
}

type deleteResult struct {
	named
	Deleted bool `json:"deleted"`
}

func (s *Store) delete(ctx context.Context, caller *api.Caller, args named) (deleteResult, error) {
	var deleted int64
	err := s.db.Write(ctx, caller.Tenant, func(tx database.Session) (err error) {
		deleted, err = tx.Exec(ctx, `DELETE FROM secrets WHERE tenant = $1 AND name = $2`, caller.Tenant, args.Name)
		return err
	})
	return deleteResult{args, deleted > 0}, err
}
