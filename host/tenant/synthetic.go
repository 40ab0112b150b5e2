package tenant

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"mcpgate/host/database"
	"mcpgate/internal/printable"
)

const (
	// FleetLabel marks the tenants that were made from the operator's own addresses.
	FleetLabel = "harness:fleet-ip"
	// addressLifetime is how long the address that a tenant was made from is kept.
	addressLifetime = 30 * 24 * time.Hour
	maxLabelBytes   = 64
)

func cleanLabel(label string) string { return printable.Cut(printable.Line(label), maxLabelBytes) }

func (s *Service) isFleet(address netip.Addr) bool {
	return slices.ContainsFunc(s.o.FleetIPs, func(fleet netip.Prefix) bool { return fleet.Contains(address.Unmap().WithZone("")) })
}

// SetSynthetic labels a test tenant, which changes only how it is counted. An empty label makes it a real one.
func (s *Service) SetSynthetic(ctx context.Context, tenant, label string) error {
	return s.change(ctx, tenant, func(tx database.Session, t Tenant) error {
		_, err := tx.Exec(ctx, `UPDATE tenants SET synthetic = $2 WHERE id = $1`, t.ID, cleanLabel(label))
		return err
	})
}

// Named returns the ids of the tenants whose names match a pattern of SQL's LIKE, in any letter case.
func (s *Service) Named(ctx context.Context, pattern string) (ids []string, err error) {
	pattern = strings.ReplaceAll(printable.Blank(pattern), `\`, `\\`)
	err = s.db.Select(ctx, &ids, `SELECT id FROM tenants WHERE lower(name) LIKE lower($1) ESCAPE '\' ORDER BY created_at, id`, pattern)
	return ids, err
}

// UnlabelledFleet returns the ids of the tenants that have no label, and are known to have come from what is now a fleet address.
func (s *Service) UnlabelledFleet(ctx context.Context) (ids []string, _ error) {
	var recent []Tenant
	err := s.db.Select(ctx, &recent, `SELECT id, signup_address FROM tenants WHERE signup_address IS NOT NULL AND synthetic = '' ORDER BY created_at, id`)
	for _, t := range recent {
		if address, _ := netip.ParseAddr(*t.SignupAddress); s.isFleet(address) {
			ids = append(ids, t.ID)
		}
	}
	return ids, err
}

// SetAllSynthetic is [Service.SetSynthetic] for many tenants. It passes over those that have gone.
func (s *Service) SetAllSynthetic(ctx context.Context, tenants []string, label string) error {
	for some := range slices.Chunk(tenants, 100) {
		err := s.db.Write(ctx, "labels", func(tx database.Session) error {
			for _, id := range some {
				if _, err := tx.Exec(ctx, `UPDATE tenants SET synthetic = $2 WHERE id = $1`, id, cleanLabel(label)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) forgetAddresses(ctx context.Context, now time.Time) error {
	return s.db.Drain(ctx, "addresses", `UPDATE tenants SET signup_address = NULL
		WHERE id IN (SELECT id FROM tenants WHERE signup_address IS NOT NULL AND created_at <= $1 LIMIT 1000)`, now.Add(-addressLifetime).UnixMilli())
}
