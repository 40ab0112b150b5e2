package document

import (
	"cmp"
	"context"
	"time"

	"mcpgate/host/fault"
)

// noteBehind has a tenant's copy catch up in the background, and returns since when it has been due to.
func (s *Service) noteBehind(tenant string) time.Time {
	since, _ := s.behind.LoadOrStore(tenant, time.Now())
	return since.(time.Time)
}

// catchUpBehind finishes one copy before the next, since many at once could push each other out before any is whole.
func (s *Service) catchUpBehind(ctx context.Context, _ time.Time) (failure error) {
	s.behind.Range(func(tenant, _ any) bool {
		failure = cmp.Or(failure, s.catchUpTenant(ctx, tenant.(string)))
		return ctx.Err() == nil
	})
	return failure
}

func (s *Service) catchUpTenant(ctx context.Context, tenant string) error {
	t, err := s.readTarget(ctx, tenant)
	if err == nil && t.totals.Passages > 0 {
		err = s.useCurrentCopy(ctx, t, func(*localCopy) error { return nil })
	}
	if fault.Is(err, fault.CallTimeout) || fault.Is(err, fault.ConcurrencyExceeded) {
		return nil // the next round goes on from there
	}
	s.behind.Delete(tenant)
	if err != nil {
		return err
	}
	latest, err := readTotals(ctx, s.db.Session, tenant)
	if latest.Seq != t.totals.Seq {
		s.noteBehind(tenant)
	}
	return err
}
