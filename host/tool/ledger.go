package tool

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/host/share"
)

const (
	day = 24 * time.Hour
	// writeTimeout bounds a write that must not end with its request.
	writeTimeout = 10 * time.Second
	retryAfter   = 250 * time.Millisecond
	// retryTime is how long the end of a call is tried again, with pauses of up to longestPause.
	retryTime, longestPause = 5 * time.Minute, 5 * time.Second
)

// An entry is a piece of work that limits apply to. While it runs, its row in the table
// calls is its slot, which a crash therefore holds until the deadline and no longer.
type entry struct {
	caller            *api.Caller
	id                string
	started, deadline time.Time
	// parent is the id of the call whose slot and metering this one shares, if any.
	parent string
	// owner is set if the tool is another tenant's.
	owner *string
	// access is set if a share's limits apply.
	access *share.Access
	// tool is nil for a test or an inspection, which is not metered and leaves no row.
	tool               *version
	usesCPU, sendsHTTP bool
	// attempt is set for the call of a background run, which has its slots already.
	attempt Attempt

	// These are the outcome. A refused call did not run, and leaves no row.
	refused bool
	code    fault.Code
	cpu     time.Duration
	took    time.Duration
	log     string
	result  jsontext.Value
	// maybeStored is set once a commit of the outcome has had no answer.
	maybeStored bool
}

func newEntry(caller *api.Caller, lasts time.Duration) *entry {
	now := time.Now()
	return &entry{caller: caller, id: NewCallID(now), started: now, deadline: now.Add(lasts)}
}

// NewCallID returns an id that sorts by time.
func NewCallID(now time.Time) string {
	var random [4]byte
	rand.Read(random[:])
	return fmt.Sprintf("%016x%x", now.UnixNano(), random)
}

func (e *entry) takesSlots() bool { return e.parent == "" && e.attempt == nil }

// endRun ends a background run with its successful call, so that a crash cannot keep one and lose the other.
func (e *entry) endRun(ctx context.Context, tx database.Session) error {
	if e.attempt == nil || e.code != "ok" {
		return nil
	}
	return e.attempt.Succeed(ctx, tx, e.result)
}

func (e *entry) isMetered() bool { return e.tool != nil && e.parent == "" }

func callsToday(tenant string) database.Counter {
	return database.Counter{Subject: tenant, Name: "calls", Window: day}
}

// write outlives its request, so that a client which hangs up leaves no slot taken and no work uncounted.
func (e *entry) write(ctx context.Context, with database.Writer, change func(context.Context, database.Session) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	return with(ctx, e.caller.Tenant, func(tx database.Session) error { return change(ctx, tx) })
}

// record is begin and end in one commit, for a call that needs no slot and has no effect.
func (s *Service) record(ctx context.Context, e *entry) error {
	if e.tool == nil {
		return nil
	}
	return e.write(ctx, s.DB.Write, func(ctx context.Context, tx database.Session) error {
		if err := e.charge(ctx, tx); err != nil {
			return err
		}
		if err := e.endRun(ctx, tx); err != nil {
			return err
		}
		if err := s.count(ctx, tx, e, e.tool.name); err != nil {
			return err
		}
		return e.insert(ctx, tx, "ok", nil)
	})
}

// begin admits work, or refuses it and counts nothing. Unless it fails, end must follow, whose commit syncs both.
func (s *Service) begin(ctx context.Context, e *entry) error {
	holdsHostSlot := false
	err := e.write(ctx, s.DB.WriteUnsynced, func(ctx context.Context, tx database.Session) error {
		if err := e.charge(ctx, tx); err != nil {
			return err
		}
		if !e.takesSlots() {
			return e.insert(ctx, tx, "", nil)
		}
		if err := e.checkTenantSlots(ctx, tx); err != nil {
			return err
		}
		// The host's slot comes last, so that a tenant at its own limit takes none from others.
		if holdsHostSlot = holdsHostSlot || s.hostSlots.TryAcquire(1); !holdsHostSlot {
			return errConcurrency("host", s.ConcurrentCalls, s.ConcurrentCalls)
		}
		return e.insert(ctx, tx, "", new(e.deadline.UnixMilli()))
	})
	if err == nil {
		return nil
	}
	if holdsHostSlot {
		s.hostSlots.Release(1)
	}
	refusal := *fault.From(err)
	refusal.Ran = false // even if the commit's outcome is unknown
	return &refusal
}

func (e *entry) charge(ctx context.Context, tx database.Session) error {
	tenant, p := e.caller.Tenant, e.caller.Plan
	exceeded := func(code fault.Code, quota plan.Quota, counter database.Counter, used int64) *fault.Error {
		return p.ExceededUntil(code, quota, used, e.started, counter.ResetsAt(e.started))
	}
	if counter := callsToday(tenant); e.isMetered() {
		if total, err := counter.Add(ctx, tx, e.started, 1); err != nil {
			return err
		} else if total > p.Limits[plan.CallsPerDay] {
			return exceeded(fault.QuotaExceeded, plan.CallsPerDay, counter, total-1)
		}
	}
	if counter := database.HTTPCallsThisMinute(tenant); e.sendsHTTP {
		if total, err := counter.Add(ctx, tx, e.started, 1); err != nil {
			return err
		} else if total > p.Limits[plan.HTTPCallsPerMinute] {
			return exceeded(fault.RateLimited, plan.HTTPCallsPerMinute, counter, total-1)
		}
	}
	if counter := database.CPUThisHour(tenant); e.usesCPU {
		if used, err := counter.Used(ctx, tx, e.started); err != nil {
			return err
		} else if used/1e6 >= p.Limits[plan.CPUSecondsPerHour] {
			return exceeded(fault.QuotaExceeded, plan.CPUSecondsPerHour, counter, used/1e6)
		}
	}
	if e.access != nil {
		return e.access.Charge(ctx, tx, e.started)
	}
	return nil
}

func slotsTaken(ctx context.Context, from database.Session, tenant string) (taken int64, err error) {
	_, err = from.Get(ctx, &taken, `SELECT count(*) FROM calls WHERE tenant = $1 AND slot_until > $2`, tenant, time.Now().UnixMilli())
	return taken, err
}

func (e *entry) checkTenantSlots(ctx context.Context, tx database.Session) error {
	limit := e.caller.Plan.Limits[plan.ConcurrentCallsPerTenant]
	if e.access != nil && e.access.IsByURL() && limit > 1 { // the last quarter is the owner's alone
		limit -= (limit-1)/4 + 1
	}
	taken, err := slotsTaken(ctx, tx, e.caller.Tenant)
	if err == nil && taken >= limit {
		return errConcurrency("tenant", taken, limit)
	}
	return err
}

func errConcurrency(scope string, inFlight, limit int64) error {
	return fault.ConcurrencyExceeded.Errorf("the %s is at its limit of %d sandboxed and http calls at once; call again in a moment", scope, limit).
		AtCapacity(scope, inFlight, limit, retryAfter)
}

// insert takes an empty outcome for a call that has not ended.
func (e *entry) insert(ctx context.Context, tx database.Session, outcome string, slotUntil *int64) error {
	name, number, expires := "", int64(0), e.deadline
	if e.tool != nil {
		name, number = e.tool.name, e.tool.number
		expires = expires.Add(e.caller.Plan.Retention())
	}
	_, err := tx.Exec(ctx, `INSERT INTO calls (tenant, id, parent, tool, version, started_at, slot_until, expires_at, outcome, owner) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		e.caller.Tenant, e.id, e.parent, name, number, e.started.UnixMilli(), slotUntil, expires.UnixMilli(), outcome, e.owner)
	return err
}

// end frees the slots, and stores the outcome. The work is done by now, so a failure here must not cost the caller its result.
func (s *Service) end(ctx context.Context, e *entry) {
	if e.takesSlots() {
		s.hostSlots.Release(1)
	}
	e.took = time.Since(e.started)
	if s.storeEnd(ctx, e, s.DB.Write) != nil {
		s.retries.Go(func() { s.retryEnd(ctx, e) })
	}
}

func (s *Service) retryEnd(ctx context.Context, e *entry) {
	for since, pause := time.Now(), retryAfter; ; pause = min(2*pause, longestPause) {
		last := time.Since(since) > retryTime
		select {
		case <-s.closing:
			last = true
		case <-time.After(pause):
		}
		switch err := s.storeEnd(ctx, e, s.DB.Write); {
		case err == nil:
			return
		case last:
			s.Log.ErrorContext(ctx, "the end of a call could not be stored", "tenant", e.caller.Tenant, "requestId", e.caller.RequestID, "error", fault.From(err).Cause)
			return
		}
	}
}

// storeEnd can be repeated after a failure, and counts the call at most once.
func (s *Service) storeEnd(ctx context.Context, e *entry, with database.Writer) error {
	err := e.write(ctx, with, func(ctx context.Context, tx database.Session) error {
		name, wasOpen, err := e.closeRow(ctx, tx)
		// Unless a commit may have closed it, a row that is not there was lost in a crash, or has expired.
		if err != nil || !wasOpen && e.maybeStored {
			return err
		}
		if err := e.settleLimits(ctx, tx); err != nil || e.leavesNoRow() {
			return err
		}
		if err := e.endRun(ctx, tx); err != nil {
			return err
		}
		return s.count(ctx, tx, e, name)
	})
	e.maybeStored = e.maybeStored || err != nil && fault.From(err).Ran
	return err
}

func (e *entry) leavesNoRow() bool { return e.refused || e.tool == nil }

// closeRow returns the tool's name as it is stored, which changes if its owner is erased. The log then goes too.
func (e *entry) closeRow(ctx context.Context, tx database.Session) (name string, wasOpen bool, err error) {
	// The attempts of a run share an id, but not a time.
	const open = ` WHERE tenant = $1 AND id = $2 AND started_at = $3 AND outcome = '' RETURNING tool`
	if e.leavesNoRow() {
		wasOpen, err = tx.Get(ctx, &name, `DELETE FROM calls`+open, e.caller.Tenant, e.id, e.started.UnixMilli())
		return name, wasOpen, err
	}
	name = e.tool.name
	wasOpen, err = tx.Get(ctx, &name, `UPDATE calls SET slot_until = NULL, outcome = $4, duration_ms = $5, cpu_ms = $6, log = CASE WHEN tool = $8 THEN $7 ELSE log END`+open,
		e.caller.Tenant, e.id, e.started.UnixMilli(), string(e.code), e.took.Milliseconds(), e.cpu.Milliseconds(), []byte(e.log), e.tool.name)
	return name, wasOpen, err
}

// settleLimits counts the CPU time, and gives back what a refused call was charged.
func (e *entry) settleLimits(ctx context.Context, tx database.Session) error {
	tenant, now := e.caller.Tenant, time.Now()
	if e.cpu > 0 {
		if _, err := database.CPUThisHour(tenant).Add(ctx, tx, now, e.cpu.Microseconds()); err != nil {
			return err
		}
	}
	if counter := callsToday(tenant); e.refused && e.isMetered() && counter.ResetsAt(now).Equal(counter.ResetsAt(e.started)) {
		if _, err := counter.Add(ctx, tx, now, -1); err != nil {
			return err
		}
	}
	if e.refused && e.access != nil {
		return e.access.Refund(ctx, tx, e.started, now)
	}
	return nil
}

// Usage reports a tenant's tools, and what it has used of the limits on calls.
func (s *Service) Usage(ctx context.Context, tenant string) ([]plan.Use, error) {
	names, err := toolNames(ctx, s.DB.Session, tenant)
	if err != nil {
		return nil, err
	}
	taken, err := slotsTaken(ctx, s.DB.Session, tenant)
	if err != nil {
		return nil, err
	}
	now, uses := time.Now(), []plan.Use{{Quota: plan.ToolsMax, Used: int64(len(names))}, {Quota: plan.ConcurrentCallsPerTenant, Used: taken}}
	for quota, counter := range map[plan.Quota]database.Counter{
		plan.CallsPerDay: callsToday(tenant), plan.HTTPCallsPerMinute: database.HTTPCallsThisMinute(tenant), plan.CPUSecondsPerHour: database.CPUThisHour(tenant),
	} {
		used, err := counter.Used(ctx, s.DB.Session, now)
		if err != nil {
			return nil, err
		}
		if quota == plan.CPUSecondsPerHour {
			used /= 1e6
		}
		uses = append(uses, plan.Use{Quota: quota, Used: used, ResetsAt: counter.ResetsAt(now)})
	}
	return uses, nil
}

// Prune deletes the calls that are past their retention.
func (s *Service) Prune(ctx context.Context, now time.Time) error {
	return s.DB.Drain(ctx, "calls", `DELETE FROM calls WHERE (tenant, id) IN (SELECT tenant, id FROM calls WHERE expires_at <= $1 LIMIT 1000)`, now.UnixMilli())
}
