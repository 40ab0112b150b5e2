package tool

import (
	"context"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/usage"
)

// rowBytes is about what a stored call takes with its indexes, before its log.
const rowBytes = 300

// erasedTool stands for a tool whose owner has been erased, as if it were the caller's own. No tool can have this name.
const erasedTool = "(erased)"

// count adds a call that has ended to its caller's usage and, if it succeeded, to the bill. Name is the tool's, as the call's row has it.
func (s *Service) count(ctx context.Context, tx database.Session, e *entry, name string) error {
	work := usage.Work{
		Tenant: e.caller.Tenant, Plan: e.caller.Plan, Owner: e.caller.Tenant, Origin: usage.Nested, Status: "done",
		Started: e.started, Took: e.took, Bytes: rowBytes + len(e.log),
	}
	if e.owner != nil && name != erasedTool {
		work.Owner = *e.owner
	}
	work.Tool = fullName(work.Owner, name)
	if e.isMetered() {
		work.Origin = usage.Direct
	}
	switch {
	case e.code == Cancelled:
		work.Status = "cancelled"
	case e.code != "ok":
		work.Status = "error"
	case e.isMetered():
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

// DisownCalls lets others' calls of a tenant's tools outlive that tenant, with nothing of it in them.
// The totals come second, so that they include a call which ends meanwhile.
func (s *Service) DisownCalls(ctx context.Context, owner string) error {
	err := s.DB.Drain(ctx, owner, `UPDATE calls SET owner = NULL, tool = $2, log = NULL WHERE (tenant, id) IN (SELECT tenant, id FROM calls WHERE owner = $1 LIMIT 200)`, owner, erasedTool)
	if err != nil {
		return err
	}
	return usage.Disown(ctx, s.DB, owner, erasedTool)
}
