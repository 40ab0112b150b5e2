package usage

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
)

const maxRows = 500

// Options configure [Part].
type Options struct {
	DB    *database.DB
	Plans *plan.Set
	// DataUsage reports a tenant's use of state_bytes_max, among others.
	DataUsage func(ctx context.Context, tenant string) ([]plan.Use, error)
	// DeleteCalls deletes a tenant's calls that began before a time, and have ended.
	DeleteCalls func(ctx context.Context, tenant string, before time.Time) error
}

type service struct{ Options }

// Part has host.usage and admin.usage, and keeps each tenant's stored calls within calls_bytes_max.
func Part(o Options) api.Part {
	s := &service{o}
	return api.Part{
		Tools: []*api.Tool{
			api.Define(api.Tool{Name: "host.usage", Scope: api.Read, Description: "Count your calls, and others' calls of your tools, with errors and latency."}, s.ofTenant),
			api.Define(api.Tool{Name: "admin.usage", Scope: api.Admin, Description: "Count calls by tenant and tool, with errors and latency."}, s.ofHost),
		},
		Chores: []api.Chore{api.Pruning("usage", s.prune)},
		Usage:  s.storedBytes,
		Export: s.export,
	}
}

type windowed struct {
	Window string `json:"window,omitzero" jsonschema:"Such as 30m or 7d" schema:"default: 24h"`
}

var windowPattern = regexp.MustCompile(`^([1-9]\d{0,6}) ?([smhd])$`)

// since returns the window's start in Unix milliseconds.
func (w windowed) since() (int64, error) {
	parts := windowPattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(w.Window)))
	if parts == nil {
		return 0, fault.ArgsInvalid.Errorf("window must be a whole number with s, m, h or d, such as 30m, 24h or 7d").With("field", "window")
	}
	count, _ := strconv.ParseInt(parts[1], 10, 64)
	unit := map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": day}[parts[2]]
	return time.Now().UnixMilli() - count*unit.Milliseconds(), nil
}

// A total is the sum of some rows of call_totals.
type total struct {
	Tenant    string `db:"tenant"`
	Tool      string `db:"tool"`
	Origin    Origin `db:"origin"`
	Status    string `db:"status"`
	RoundedMS int64  `db:"rounded_ms"`
	Calls     int64  `db:"calls"`
	TotalMS   int64  `db:"total_ms"`
}

// totals has every span that reaches into the window. The condition's parameters start at $3.
func (s *service) totals(ctx context.Context, since int64, where string, args ...any) (totals []total, err error) {
	err = s.DB.Select(ctx, &totals, `SELECT tenant, tool, origin, status, rounded_ms,
			CAST(sum(calls) AS BIGINT) AS calls, CAST(sum(total_ms) AS BIGINT) AS total_ms
		FROM call_totals WHERE `+where+` AND start > $1 AND start + span > $2 AND origin <> '`+string(Nested)+`'
		GROUP BY tenant, tool, origin, status, rounded_ms`, append([]any{since - day.Milliseconds(), since}, args...)...)
	return totals, err
}

type summary struct {
	Calls  int64 `json:"calls"`
	Errors int64 `json:"errors"`
	P50    int64 `json:"p50_ms"`
	P95    int64 `json:"p95_ms"`
}

func summarize(totals []total) (s summary) {
	byDuration := map[int64]int64{}
	for _, t := range totals {
		if t.Origin != Direct {
			continue
		}
		s.Calls += t.Calls
		byDuration[t.RoundedMS] += t.Calls
		if t.Status == "error" {
			s.Errors += t.Calls
		}
	}
	var faster int64
	for _, ms := range slices.Sorted(maps.Keys(byDuration)) {
		if faster*100 < s.Calls*50 {
			s.P50 = ms
		}
		if faster*100 < s.Calls*95 {
			s.P95 = ms
		}
		faster += byDuration[ms]
	}
	return s
}

// A group names what a row counts. Only some of its fields are set.
type group struct {
	Tenant string `json:"tenant,omitzero"`
	Caller string `json:"caller,omitzero"`
	Tool   string `json:"tool,omitzero"`
}

type row struct {
	group
	summary
}

type rows struct {
	Rows []row `json:"rows,omitzero"`
	// More is set if groups with fewer calls are left out.
	More bool `json:"more,omitzero"`
}

func rowsOf(totals []total, groupOf func(total) group) rows {
	groups := map[group][]total{}
	for _, t := range totals {
		if t.Origin == Direct {
			groups[groupOf(t)] = append(groups[groupOf(t)], t)
		}
	}
	all := []row{}
	for name, members := range groups {
		all = append(all, row{name, summarize(members)})
	}
	slices.SortFunc(all, func(a, b row) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Tool, b.Tool))
	})
	return rows{all[:min(len(all), maxRows)], len(all) > maxRows}
}

type runs struct {
	Done      int64 `json:"done"`
	Error     int64 `json:"error"`
	Timeout   int64 `json:"timeout"`
	Cancelled int64 `json:"cancelled"`
	Skipped   int64 `json:"skipped"`
	Seconds   int64 `json:"seconds"`
}

func runsOf(totals []total, origin Origin) runs {
	count, ms := map[string]int64{}, int64(0)
	for _, t := range totals {
		if t.Origin == origin {
			count[t.Status] += t.Calls
			ms += t.TotalMS
		}
	}
	return runs{count["done"], count["error"], count["timeout"], count["cancelled"], count["skipped"], ms / 1000}
}

type tenantArgs struct {
	windowed
	By string `json:"by,omitzero" schema:"enum: [tool, caller]"`
}

type tenantReport struct {
	windowed
	summary
	CallsByOthers int64 `json:"calls_by_others"`
	StateBytes    int64 `json:"state_bytes"`
	Jobs          runs  `json:"jobs"`
	Scheduled     runs  `json:"scheduled"`
	rows
}

func (s *service) ofTenant(ctx context.Context, caller *api.Caller, args tenantArgs) (report tenantReport, _ error) {
	since, err := args.since()
	if err != nil {
		return report, err
	}
	own, err := s.totals(ctx, since, `tenant = $3`, caller.Tenant)
	if err != nil {
		return report, err
	}
	others, err := s.totals(ctx, since, `owner = $3 AND tenant <> $3`, caller.Tenant)
	if err != nil {
		return report, err
	}
	hidden := func(t total) bool { return !caller.MayUse(t.Tool) }
	others = slices.DeleteFunc(others, hidden)
	all := append(slices.DeleteFunc(own, hidden), others...)
	report = tenantReport{
		windowed: args.windowed, summary: summarize(all), CallsByOthers: summarize(others).Calls,
		Jobs: runsOf(all, Job), Scheduled: runsOf(all, Scheduled),
	}
	switch args.By {
	case "tool":
		report.rows = rowsOf(all, func(t total) group { return group{Tool: t.Tool} })
	case "caller":
		report.rows = rowsOf(all, func(t total) group { return group{Caller: t.Tenant} })
	}
	uses, err := s.DataUsage(ctx, caller.Tenant)
	for _, use := range uses {
		if use.Quota == plan.StateBytesMax {
			report.StateBytes = use.Used
		}
	}
	return report, err
}

type hostReport struct {
	windowed
	summary
	rows
}

func (s *service) ofHost(ctx context.Context, _ *api.Caller, args windowed) (hostReport, error) {
	since, err := args.since()
	if err != nil {
		return hostReport{}, err
	}
	all, err := s.totals(ctx, since, `span IN ($3, $4, $5)`, time.Minute.Milliseconds(), time.Hour.Milliseconds(), day.Milliseconds())
	return hostReport{args, summarize(all), rowsOf(all, func(t total) group { return group{Tenant: t.Tenant, Tool: t.Tool} })}, err
}

func (s *service) export(ctx context.Context, tenant string, to api.Archive) error {
	report, err := s.ofTenant(ctx, &api.Caller{Tenant: tenant}, tenantArgs{windowed{"36500d"}, "tool"})
	if err != nil {
		return err
	}
	return to.AddJSON("usage.json", report)
}
