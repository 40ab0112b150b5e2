package share

import (
	"context"
	"fmt"
	"slices"
	"time"

	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
)

// recently is how long a caller is remembered.
const recently = 7 * 24 * time.Hour

// An Access is what the shares of a tool give one user of it.
type Access struct {
	Owner, Tool string
	// Plan is the owner's.
	Plan *plan.Plan
	// Version is the id of the current one. It is read with the shares, so it is never that of a later, private tool.
	Version string
	// Caller is the tenant who has the access. It is empty at a URL.
	Caller      string
	Scopes      []Scope
	Description string
	SharedAt    time.Time

	// counted is whose calls the limits count: the caller, or an address.
	counted         string
	perHour, perDay int64
	// asMember is set if the caller has it through a group, and not only as everyone does.
	asMember bool
}

// liveShares joins each share, s, to its owner, o, and to its tool's current version, v. It takes the parameter that has the time.
// A disabled owner shares nothing, and nor does a key that has ended.
func liveShares(now string) string {
	return `shares s JOIN tenants o ON o.id = s.owner AND NOT o.disabled AND ` + keyLasts("s", now) + `
	JOIN tools t ON t.tenant = s.owner AND t.name = s.tool
	JOIN tool_versions v ON v.tenant = t.tenant AND v.name = t.name AND v.version = t.current_version`
}

// access adds up the shares of a tool that meet a condition, whose parameter is $3. It is nil if there are none.
func (s *Service) access(ctx context.Context, owner, tool, condition, parameter string) (*Access, error) {
	var rows []struct {
		row
		Plan    string `db:"plan"`
		Version string `db:"version_id"`
	}
	err := s.DB.Select(ctx, &rows, `SELECT s.*, o.plan, v.id AS version_id FROM `+liveShares("$4")+` WHERE s.owner = $1 AND s.tool = $2 AND (`+condition+`)`,
		owner, tool, parameter, time.Now().UnixMilli())
	if len(rows) == 0 {
		return nil, err
	}
	a := &Access{Owner: owner, Tool: tool, Plan: s.Plans.Of(rows[0].Plan), Version: rows[0].Version}
	var dayLimits []int64
	for _, r := range rows {
		a.Scopes, a.asMember = append(a.Scopes, r.scopes()...), a.asMember || r.Visibility == Group
		if slices.Contains(r.scopes(), ReadSource) {
			a.SharedAt = time.Unix(r.SharedAt/1000, 0).UTC()
		}
		if r.isOfInvite() {
			dayLimits = append(dayLimits, r.PerDay)
		} else {
			a.Description, a.perHour = string(r.Description), r.PerHour
		}
	}
	// Of several invites the most generous counts, so that a second one can raise a limit.
	if len(dayLimits) > 0 && !slices.Contains(dayLimits, 0) {
		a.perDay = slices.Max(dayLimits)
	}
	slices.Sort(a.Scopes)
	a.Scopes = slices.Compact(a.Scopes)
	return a, nil
}

// Find returns a tenant's access to another's tool. It is nil both if that is not shared and if it does not exist.
func (s *Service) Find(ctx context.Context, caller, owner, tool string) (*Access, error) {
	a, err := s.access(ctx, owner, tool, `s.visibility = 'public'
		OR EXISTS (SELECT 1 FROM members m WHERE m.owner = s.owner AND m.group_name = s.group_name AND m.tenant = $3)`, caller)
	if err != nil {
		return nil, err
	}
	if a != nil {
		a.Caller, a.counted = caller, caller
		return a, nil
	}
	had, err := s.DB.Get(ctx, new(int), `SELECT 1 FROM share_callers WHERE owner = $1 AND tool = $2 AND tenant = $3 AND called_at > $4`,
		owner, tool, caller, time.Now().Add(-recently).UnixMilli())
	if had {
		return nil, fault.ShareRevoked.Errorf("%s.%s is no longer shared with you; ask its owner, with host.msg.send", owner, tool).With("tool", owner+"."+tool)
	}
	return nil, err
}

// FindByURL returns the access that a URL gives an address, or nil.
func (s *Service) FindByURL(ctx context.Context, token, tool, address string) (*Access, error) {
	owner, id := s.verify(forURL, token)
	a, err := s.access(ctx, owner, tool, `s.visibility = 'url' AND s.url_id = $3`, id)
	if a != nil {
		a.counted = address
	}
	return a, err
}

// Name returns the tool's full name.
func (a *Access) Name() string { return a.Owner + "." + a.Tool }

// Allows reports whether the access has a scope.
func (a *Access) Allows(scope Scope) bool { return slices.Contains(a.Scopes, scope) }

// Need refuses an access that lacks a scope.
func (a *Access) Need(scope Scope) error {
	if a.Allows(scope) {
		return nil
	}
	return fault.ScopeMissing.Errorf("%s is shared without the scope %s; ask its owner for it", a.Name(), scope).With("required", scope).With("granted", a.Scopes)
}

// IsByURL reports whether the user is an address, for whose calls the owner pays.
func (a *Access) IsByURL() bool { return a.Caller == "" }

// Calls at URLs together get half of their owner's day, so that strangers cannot stop its own work. One address gets a fifth of that.
const (
	dayPerURLs     = 2
	urlsPerAddress = 5
)

type limit struct {
	most    int64
	counter database.Counter
	// refusal says which limit has been reached. Those that follow from the owner's plan do not show their number.
	refusal string
}

func (l limit) count(ctx context.Context, tx database.Session, now time.Time) error {
	total, err := l.counter.Add(ctx, tx, now, 1)
	if err != nil || total <= l.most {
		return err
	}
	resets := l.counter.ResetsAt(now).UTC()
	return fault.QuotaCaller.Errorf("%s; call again from %s", l.refusal, resets.Format(time.RFC3339)).
		With("limit", l.most).With("reset_at", resets).With("retry_after_s", int(resets.Sub(now).Seconds())+1)
}

func (a *Access) ownersLimit(most int64, window string, length time.Duration) limit {
	return limit{
		most, database.Counter{Subject: a.counted, Name: a.Name() + " this " + window, Window: length},
		fmt.Sprintf("the tool's owner allows each caller %d calls in one %s", most, window),
	}
}

// limits count the calls that run.
func (a *Access) limits() []limit {
	const day = 24 * time.Hour
	if a.IsByURL() {
		all := a.Plan.Limits[plan.CallsPerDay] / dayPerURLs
		return []limit{
			{max(1, all/urlsPerAddress), database.Counter{Subject: a.counted, Name: a.Owner + " at its URLs", Window: day}, "your address has made its calls of this owner's tools for today"},
			{all, database.Counter{Subject: a.Owner, Name: "calls_at_urls", Window: day}, "this owner's URLs have had their calls for today"},
		}
	}
	return slices.DeleteFunc([]limit{a.ownersLimit(a.perDay, "day", day), a.ownersLimit(a.perHour, "hour", time.Hour)}, func(l limit) bool { return l.most == 0 })
}

// CountRequest applies a URL's rate before anything is read, since checking arguments takes the owner's turns even if they are wrong.
func (s *Service) CountRequest(ctx context.Context, a *Access) error {
	return s.DB.WriteUnsynced(ctx, a.counted, func(tx database.Session) error {
		return a.ownersLimit(a.perHour, "hour", time.Hour).count(ctx, tx, time.Now())
	})
}

// Charge counts a call against the caller's limits, and remembers the caller. It belongs in the transaction that admits the call.
func (a *Access) Charge(ctx context.Context, tx database.Session, now time.Time) error {
	for _, l := range a.limits() {
		if err := l.count(ctx, tx, now); err != nil {
			return err
		}
	}
	if a.IsByURL() {
		return nil
	}
	if a.asMember {
		if err := addContact(ctx, tx, a.Caller, a.Owner); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, `INSERT INTO share_callers (owner, tool, tenant, called_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (owner, tool, tenant) DO UPDATE SET called_at = excluded.called_at`, a.Owner, a.Tool, a.Caller, now.UnixMilli())
	return err
}

// Refund takes back the count of a call that did not run after all.
func (a *Access) Refund(ctx context.Context, tx database.Session, charged, now time.Time) error {
	for _, l := range a.limits() {
		if !l.counter.ResetsAt(now).Equal(l.counter.ResetsAt(charged)) {
			continue
		}
		if _, err := l.counter.Add(ctx, tx, now, -1); err != nil {
			return err
		}
	}
	return nil
}
