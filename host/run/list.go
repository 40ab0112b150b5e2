package run

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mcpgate/host/api"
	"mcpgate/host/fault"
)

const (
	// newest sorts after every id.
	newest = "g"
	// A list looks at up to maxPages of each table, and then gives a cursor.
	pageSize, maxPages = 250, 20
)

var toolName = regexp.MustCompile(`^[a-z0-9_.]{1,64}$`)

type listArgs struct {
	Tool    string `json:"tool,omitzero"`
	Status  Status `json:"status,omitzero" schema:"enum: [queued, running, done, error, timeout, cancelled, skipped]"`
	Trigger string `json:"trigger,omitzero" schema:"enum: [call, job, schedule]"`
	Limit   int    `json:"limit,omitzero" schema:"minimum: 1, maximum: 200, default: 20"`
	Cursor  string `json:"cursor,omitzero"`
}

type listResult struct {
	Runs []view `json:"runs"`
	// NextCursor is set if there may be older ones.
	NextCursor string `json:"next_cursor,omitzero"`
}

// FullName adds the caller's namespace to the name of a tool that has none.
func FullName(caller *api.Caller, name string) string {
	if name == "" || strings.Contains(name, ".") {
		return name
	}
	return caller.Tenant + "." + name
}

func (a listArgs) matches(r record) bool {
	return (a.Tool == "" || a.Tool == r.Tool) && (a.Status == "" || a.Status == r.Status) && (a.Trigger == "" || a.Trigger == r.trigger())
}

func (a listArgs) needsCalls() bool {
	return (a.Trigger == "" || a.Trigger == byCall) && !slices.Contains([]Status{StatusQueued, StatusCancelled, StatusSkipped}, a.Status)
}

func (s *Service) list(ctx context.Context, caller *api.Caller, args listArgs) (result listResult, _ error) {
	if args.Cursor != "" && !validID.MatchString(args.Cursor) {
		return result, fault.ArgsInvalid.Errorf("cursor must be the next_cursor of an earlier list").With("field", "cursor")
	}
	if args.Tool = FullName(caller, args.Tool); args.Tool != "" && !toolName.MatchString(args.Tool) {
		return result, nil
	}
	result.NextCursor = cmp.Or(args.Cursor, newest)
	for pages := 0; pages < maxPages && result.NextCursor != ""; pages++ {
		page, next, err := s.page(ctx, caller.Tenant, args, result.NextCursor)
		if err != nil {
			return result, err
		}
		for _, r := range page {
			if !args.matches(r) || !r.isVisibleTo(caller) {
				continue
			}
			if len(result.Runs) == args.Limit {
				result.NextCursor = result.Runs[args.Limit-1].RunID
				return result, nil
			}
			result.Runs = append(result.Runs, r.summary())
		}
		result.NextCursor = next
	}
	return result, nil
}

func byAge(a, b record) int { return strings.Compare(a.ID, b.ID) }

// page merges the runs and the calls from before an id, newest first. Next is the id before which the next page starts, if there is one.
func (s *Service) page(ctx context.Context, tenant string, args listArgs, before string) (page []record, next string, _ error) {
	read := func(into any, what, tool string) error {
		if args.Tool == "" {
			return s.DB.Select(ctx, into, `SELECT `+what+` WHERE tenant = $1 AND id < $2 ORDER BY id DESC LIMIT $3`, tenant, before, pageSize)
		}
		return s.DB.Select(ctx, into, `SELECT `+what+` WHERE tenant = $1 AND id < $2 AND tool = $4 ORDER BY id DESC LIMIT $3`, tenant, before, pageSize, tool)
	}
	var calls []plainCall
	if _, name, _ := strings.Cut(args.Tool, "."); args.needsCalls() {
		if err := read(&calls, callColumns+` FROM calls`, name); err != nil {
			return nil, "", err
		}
	}
	// These are read second, since a run is stored before its call.
	if err := read(&page, columns+` FROM runs`, args.Tool); err != nil {
		return nil, "", err
	}
	if len(page) == pageSize {
		next = page[pageSize-1].ID
	}
	if len(calls) == pageSize {
		next = max(next, calls[pageSize-1].ID)
	}
	for _, c := range calls {
		if c.isRun() {
			page = append(page, c.record())
		}
	}
	slices.SortStableFunc(page, func(a, b record) int { return byAge(b, a) })
	page = slices.CompactFunc(page, func(a, b record) bool { return a.ID == b.ID })
	return slices.DeleteFunc(page, func(r record) bool { return r.ID < next }), next, nil
}

// export adds a tenant's background runs, oldest first. It reads few at a time, since each may have a large result.
func (s *Service) export(ctx context.Context, tenant string, to api.Archive) error {
	const batch, fileBytes = 20, 4 << 20
	var views []view
	for after, size, files := "", 0, 0; ; {
		var page []record
		if err := s.DB.Select(ctx, &page, `SELECT `+columns+`, outcome FROM runs WHERE tenant = $1 AND id > $2 ORDER BY id LIMIT $3`, tenant, after, batch); err != nil {
			return err
		}
		for _, r := range page {
			views, after, size = append(views, r.view()), r.ID, size+len(r.Outcome)+leastOutcomeBytes
		}
		last := len(page) < batch
		if size >= fileBytes || last && size > 0 {
			files++
			if err := to.AddJSON(fmt.Sprintf("runs/%04d.json", files), views); err != nil {
				return err
			}
			views, size = nil, 0
		}
		if last {
			return nil
		}
	}
}
