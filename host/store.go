package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"mcpgate/host/database"
	"mcpgate/host/plan"
	"mcpgate/host/secret"
	"mcpgate/host/share"
	"mcpgate/host/tenant"
)

// A Store is the stored data that both a [Host] and the operator's commands work on.
type Store struct {
	DB      *database.DB
	Plans   *plan.Set
	Tenants *tenant.Service
	Secrets *secret.Store
}

// Location returns that of the database.
func (o Options) Location() string {
	return cmp.Or(o.Database, filepath.Join(o.StateDir, "host", "host.db"))
}

// OpenStore opens the data of a host that has run before, and may be running. The caller closes DB.
func OpenStore(ctx context.Context, o Options) (*Store, error) {
	if database.CheckLocation(o.Location()) == nil && !database.IsPostgres(o.Location()) {
		if _, err := os.Stat(o.Location()); err != nil {
			return nil, fmt.Errorf("find the host's database: %w; start the host once, and give this command the same state folder", err)
		}
	}
	return openStore(ctx, o)
}

func openStore(ctx context.Context, o Options) (*Store, error) {
	plans, err := plan.Load(o.PlanFile)
	if err := cmp.Or(err, database.CheckLocation(o.Location())); err != nil {
		return nil, err
	}
	master := secret.MasterKeys{Listed: o.SecretKeys}
	if !database.IsPostgres(o.Location()) {
		if err := os.MkdirAll(filepath.Dir(o.Location()), 0o700); err != nil {
			return nil, fmt.Errorf("make the host's folder: %w", err)
		}
		master.File = o.MasterKeyFile()
	}
	db, err := database.Open(ctx, o.Location())
	if err != nil {
		return nil, err
	}
	secrets, err := secret.Open(ctx, db, master)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Store{DB: db, Plans: plans, Secrets: secrets, Tenants: tenant.New(tenant.Options{
		DB: db, Plans: plans, PublicURL: o.PublicURL, MCPPath: o.MCPPath, SupportURL: o.SupportURL,
		Signup: o.Signup, SignupsPerHour: o.SignupsPerHour, FleetIPs: o.FleetIPs, Metrics: o.Metrics, EndLinks: share.EndLinks,
	})}, nil
}
