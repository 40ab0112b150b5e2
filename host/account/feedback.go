package account

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/internal/printable"
)

const (
	maxTextBytes    = 2048
	maxContextBytes = 1024
	// These are how much may be sent in an hour.
	feedbackOfAddress, feedbackOfTenant = 5, 60
	// These are how much is kept.
	keptOfTenant, keptOfStrangers = 200, 10_000
	feedbackLifetime              = 90 * 24 * time.Hour
)

type feedbackArgs struct {
	Kind    string     `json:"kind" schema:"enum: [missing_tool, wrong_error, docs_gap, bug, praise]"`
	Text    string     `json:"text"`
	Context api.Object `json:"context,omitzero"`
}

type sent struct {
	ID string `json:"feedback_id"`
}

func (s *Service) sendFeedback(ctx context.Context, caller *api.Caller, args feedbackArgs) (sent, error) {
	text, details := strings.TrimSpace(args.Text), args.Context.Clone()
	_ = details.Compact() // it is valid, or absent
	switch {
	case text == "" || len(text) > maxTextBytes:
		return sent{}, fault.InvalidParams.Errorf("text has %d bytes, and needs 1 to %d", len(text), maxTextBytes).With("max_bytes", maxTextBytes)
	case len(details) > maxContextBytes:
		return sent{}, fault.InvalidParams.Errorf("context has %d bytes, and may have %d", len(details), maxContextBytes).With("max_bytes", maxContextBytes)
	}
	counter, limited := s.o.Tenants.HourlyCounter("deliveries of feedback", caller.Address)
	limit, from := int64(feedbackOfAddress), (*string)(nil)
	if caller.Tenant != "" {
		counter.Subject, limited, limit, from = caller.Tenant, true, feedbackOfTenant, &caller.Tenant
	}
	if limited {
		if err := s.db.Allow(ctx, counter, limit); err != nil {
			return sent{}, err
		}
	}
	now := time.Now()
	id := fmt.Sprintf("f_%016x%s", now.UnixNano(), strings.ToLower(rand.Text()[:4])) // which sorts by time
	return sent{id}, s.db.Write(ctx, counter.Subject, func(tx database.Session) error {
		_, err := tx.Exec(ctx, `INSERT INTO feedback (id, tenant, kind, created_at, body, context) VALUES ($1, $2, $3, $4, $5, $6)`,
			id, from, args.Kind, now.UnixMilli(), []byte(text), []byte(details))
		if err == nil && from != nil {
			_, err = tx.Exec(ctx, `DELETE FROM feedback WHERE tenant = $1 AND id <= (SELECT id FROM feedback WHERE tenant = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)`, from, keptOfTenant)
		}
		return err
	})
}

// Feedback is what one call sent. Its tenant is empty if that had no key.
type Feedback struct {
	ID      string         `json:"feedback_id" db:"id"`
	Tenant  string         `json:"tenant,omitzero" db:"tenant"`
	Kind    string         `json:"kind" db:"kind"`
	Text    string         `json:"text" db:"body"`
	Context jsontext.Value `json:"context,omitzero" db:"-"`
	Created int64          `json:"created_unix" db:"created"`
}

// A FeedbackList has the newest first.
type FeedbackList struct {
	Feedback   []Feedback `json:"feedback"`
	NextCursor string     `json:"next_cursor,omitzero"`
}

func selectFeedback(ctx context.Context, db *database.DB, condition, value string, limit int) (list FeedbackList, _ error) {
	var rows []struct {
		Feedback
		Details []byte `db:"context"`
	}
	err := db.Select(ctx, &rows, `SELECT id, coalesce(tenant, '') AS tenant, kind, body, context, created_at / 1000 AS created
		FROM feedback WHERE `+condition+` ORDER BY id DESC LIMIT $2`, value, limit)
	for _, row := range rows {
		if len(row.Details) > 0 {
			row.Context = row.Details
		}
		list.Feedback = append(list.Feedback, row.Feedback)
	}
	return list, err
}

// AllFeedback returns a page of everyone's, for the operator.
func AllFeedback(ctx context.Context, db *database.DB, cursor string, limit int) (FeedbackList, error) {
	list, err := selectFeedback(ctx, db, "id < $1", cmp.Or(printable.Line(cursor), "g"), limit+1) // every id starts with f
	if len(list.Feedback) > limit {
		list.Feedback, list.NextCursor = list.Feedback[:limit], list.Feedback[limit-1].ID
	}
	return list, err
}

type listArgs struct {
	Limit int `json:"limit,omitzero" schema:"minimum: 1, maximum: 100, default: 20"`
}

// listFeedback finds none for a caller without a key, since others may share its address.
func (s *Service) listFeedback(ctx context.Context, caller *api.Caller, args listArgs) (FeedbackList, error) {
	return selectFeedback(ctx, s.db, "tenant = $1", caller.Tenant, args.Limit)
}

func (s *Service) exportFeedback(ctx context.Context, tenant string, to api.Archive) error {
	list, err := selectFeedback(ctx, s.db, "tenant = $1", tenant, keptOfTenant)
	if len(list.Feedback) == 0 {
		return err
	}
	return to.AddJSON("feedback.json", list.Feedback)
}

func (s *Service) pruneFeedback(ctx context.Context, now time.Time) error {
	if err := s.db.Drain(ctx, "feedback", `DELETE FROM feedback WHERE id IN (SELECT id FROM feedback WHERE created_at <= $1 LIMIT 1000)`, now.Add(-feedbackLifetime).UnixMilli()); err != nil {
		return err
	}
	return s.db.Drain(ctx, "feedback", `DELETE FROM feedback WHERE id IN (SELECT id FROM feedback WHERE tenant IS NULL ORDER BY id DESC LIMIT 1000 OFFSET $1)`, keptOfStrangers)
}
