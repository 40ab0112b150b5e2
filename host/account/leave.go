package account

import (
	"context"
	"errors"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/fault"
)

// OffboardTool is the one that a tenant may still call once it has offboarded.
const OffboardTool = "host.self.offboard"

// Offboarded is the result of [OffboardTool].
type Offboarded struct {
	Tenant          string `json:"tenant"`
	Disabled        bool   `json:"disabled"`
	BillingCanceled *bool  `json:"billing_canceled,omitzero"`
	Already         bool   `json:"already_offboarded,omitzero"`
}

// offboard disables the tenant last, so that it can try again if its subscription could not be cancelled.
func (s *Service) offboard(ctx context.Context, caller *api.Caller, _ struct{}) (Offboarded, error) {
	if err := needTenant(caller); err != nil {
		return Offboarded{}, err
	}
	subscribed, err := s.o.IsSubscribed(ctx, caller.Tenant)
	if err != nil {
		return Offboarded{}, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute) // a client that hangs up is not left halfway
	defer cancel()
	if err = s.o.Parts.Leave(ctx, caller.Tenant); err == nil {
		err = s.o.Tenants.Offboard(ctx, caller.Tenant)
	}
	if err != nil {
		return Offboarded{}, err
	}
	s.o.Log.InfoContext(ctx, "a tenant has offboarded", "tenant", caller.Tenant, "requestId", caller.RequestID)
	s.evict(ctx, caller.Tenant)
	return Offboarded{Tenant: caller.Tenant, Disabled: true, BillingCanceled: &subscribed}, nil
}

// Erase deletes a tenant that is marked for it. After a failure or a crash, any replica goes on from there.
func (s *Service) Erase(ctx context.Context, tenant string) error {
	release, err := s.erasing.Take(ctx, tenant)
	if err != nil {
		return err
	}
	defer release()
	if marked, err := s.o.Tenants.IsMarkedForErasing(ctx, tenant); !marked {
		return err
	}
	s.evict(ctx, tenant)
	if err := s.o.Parts.Leave(ctx, tenant); err != nil {
		return err
	}
	if err := s.o.DisownCalls(ctx, tenant); err != nil {
		return err
	}
	if err := s.db.EraseTenant(ctx, tenant); err != nil {
		return err
	}
	s.o.Log.InfoContext(ctx, "a tenant has been erased", "tenant", tenant)
	return nil
}

func (s *Service) eraseMarked(ctx context.Context, _ time.Time) error {
	tenants, err := s.o.Tenants.MarkedForErasing(ctx)
	for _, tenant := range tenants {
		if failure := s.Erase(ctx, tenant); failure != nil && ctx.Err() == nil {
			s.o.Log.ErrorContext(ctx, "a tenant is not erased yet", "tenant", tenant, "error", errors.Join(failure, fault.From(failure).Cause))
		}
	}
	return err
}

// stopWorkers ends those of tenants that are disabled or gone, and with them their copies of tables and passages.
// It asks which tenants have workers, so no replica has to be told, and no record of an erased tenant is kept for it.
func (s *Service) stopWorkers(ctx context.Context, _ time.Time) error {
	if s.o.Runner == nil {
		return nil
	}
	tenants, _ := s.o.Runner.Tenants(ctx) // a runner that is down has no workers, and its probe reports it
	for _, tenant := range tenants {
		switch _, enabled, err := s.o.Tenants.Standing(ctx, s.db.Session, tenant); {
		case err != nil:
			return err
		case !enabled:
			s.evict(ctx, tenant)
		}
	}
	return nil
}

func (s *Service) evict(ctx context.Context, tenant string) {
	if s.o.Runner != nil {
		_ = s.o.Runner.Evict(ctx, tenant) // stopWorkers tries again
	}
}
