package tool

import (
	"context"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/usage"
)

// rowBytes is about what a stored call takes with its indexes, before its log.
const rowBytes = 300

// count adds a call that has ended to its caller's usage and, if it succeeded, to the bill.
func (s *Service) count(ctx context.Context, tx database.Session, e *entry, took time.Duration) error {
	work := usage.Work{
		Tenant: e.caller.Tenant, Plan: e.caller.Plan, Owner: e.caller.Tenant, Origin: usage.Nested, Status: "done",
		Started: e.started, Took: took, Bytes: rowBytes + len(e.log),
	}
	if e.owner != nil {
		work.Owner = *e.owner
	}
	work.Tool = fullName(work.Owner, e.tool.name)
	if e.isMetered() {
		work.Origin = usage.Direct
	}
	if e.code != "ok" {
		work.Status = "error"
	} else if e.isMetered() {
		if err := s.Bill(ctx, tx, e.caller); err != nil {
			return err
		}
	}
	return usage.Add(ctx, tx, work)
}

// DeleteCalls deletes a tenant's calls that began before a time, and have ended.
func (s *Service) DeleteCalls(ctx context.Context, tenant string, before time.Time) error {
	return s.DB.Drain(ctx, tenant, `DELETE FROM calls WHERE tenant = $1 AND id IN (
		SELECT id FROM calls WHERE tenant = $1 AND id < $2 AND outcome <> '' LIMIT 500)`, tenant, NewCallID(before))
}
