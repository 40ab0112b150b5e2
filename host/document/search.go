package document

import (
	"context"
	"errors"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/document/index"
	"mcpgate/host/fault"
)

const (
	// maxCopyTime is how long a search waits for its copy to catch up.
	maxCopyTime = 50 * time.Second
	// queryTimeout is how long it waits for the provider. After such a wait, searches do without for silentTime.
	queryTimeout = 3 * time.Second
	silentTime   = 30 * time.Second
)

type searchArgs struct {
	Query  string `json:"query" schema:"maxLength: 4000"`
	K      int    `json:"k,omitzero" schema:"minimum: 1, maximum: 20, default: 5"`
	Filter struct {
		Prefix string `json:"prefix,omitzero"`
		Name   string `json:"name,omitzero"`
	} `json:"filter,omitzero"`
}

type searchResult struct {
	Results []index.Hit `json:"results"`
	Index   indexStatus `json:"index"`
}

func (s *Service) search(ctx context.Context, caller *api.Caller, args searchArgs) (result searchResult, err error) {
	t, err := s.readTarget(ctx, caller.Tenant)
	if err != nil {
		return result, err
	}
	if result.Index, err = s.describeIndex(ctx, t); err != nil || t.totals.Passages == 0 || strings.TrimSpace(args.Query) == "" {
		return result, err
	}
	query := index.Query{Text: args.Query, Limit: args.K, Prefix: args.Filter.Prefix, Name: args.Filter.Name}
	if t.provider.exists() {
		result.Index.Mode = hybrid
		if query.Vector, err = s.embedQuery(ctx, caller, t.provider, args.Query); err != nil {
			result.Index.Mode, result.Index.Error, t.provider = fallback, fault.From(err).Detail, provider{}
		}
	}
	err = s.useCurrentCopy(ctx, t, func(c *localCopy) (err error) {
		result.Results, err = c.Search(query)
		return c.check(err)
	})
	return result, err
}

// readTarget reads the provider first, so that the totals cover all that it has embedded.
func (s *Service) readTarget(ctx context.Context, tenant string) (t target, err error) {
	t.tenant = tenant
	if t.provider, err = readProvider(ctx, s.db.Session, tenant); err == nil {
		t.totals, err = readTotals(ctx, s.db.Session, tenant)
	}
	return t, err
}

// useCurrentCopy first has the copy catch up, a page in each turn, so that a large one takes its turns like any other.
func (s *Service) useCurrentCopy(ctx context.Context, t target, use func(*localCopy) error) error {
	deadline := time.Now().Add(maxCopyTime)
	for queue := s.searches; time.Now().Before(deadline) && ctx.Err() == nil; queue = s.indexing {
		var ready bool
		err := queue.Run(ctx, t.tenant, func() error {
			return s.copies.use(t.tenant, func(c *localCopy) (err error) {
				if ready = c.hasDocuments(t) && c.hasVectors(t); !ready && queue == s.indexing {
					ready, err = s.catchUp(ctx, c, t)
				}
				if !ready {
					return err
				}
				return use(c)
			})
		})
		if ready || err != nil {
			return err
		}
	}
	s.noteBehind(t.tenant)
	return fault.CallTimeout.Errorf("your documents are still being indexed; search again once host.docs.status shows none pending")
}

func (s *Service) embedQuery(ctx context.Context, caller *api.Caller, p provider, query string) (index.Vector, error) {
	if at, _ := s.silentAt.GetIfPresent(caller.Tenant); time.Since(at) < silentTime {
		return nil, fault.UpstreamTimeout.Errorf("the provider did not answer a recent search within %s, and is asked again shortly", queryTimeout)
	}
	err := s.db.WriteUnsynced(ctx, caller.Tenant, func(tx database.Session) error { return countRequest(ctx, tx, caller) })
	if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	vectors, err := s.embed(waiting, p, []string{query})
	if err != nil {
		if errors.Is(waiting.Err(), context.DeadlineExceeded) && ctx.Err() == nil {
			s.silentAt.Set(caller.Tenant, time.Now())
		}
		return nil, err
	}
	return vectors[0], nil
}
