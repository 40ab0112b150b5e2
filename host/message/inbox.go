package message

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/mcpcore"
)

// A stored is one recipient's copy of a message.
type stored struct {
	Tenant    string `db:"tenant"`
	Position  int64  `db:"position"`
	ID        string `db:"id"`
	Thread    string `db:"thread"`
	Seq       int64  `db:"seq"`
	From      string `db:"sender"`
	CreatedAt int64  `db:"created_at"`
	Body      []byte `db:"body"`
	Data      []byte `db:"data"`
}

const selectStored = `SELECT tenant, position, id, thread, seq, coalesce(sender, 'host') AS sender, created_at, body, data FROM messages`

type shown struct {
	ID        string         `json:"message_id"`
	Thread    string         `json:"thread_id"`
	Seq       int64          `json:"seq"`
	From      string         `json:"from_address"`
	Body      string         `json:"body"`
	Data      jsontext.Value `json:"data"`
	CreatedAt time.Time      `json:"created_at"`
}

func (m stored) show() shown {
	return shown{m.ID, m.Thread, m.Seq, m.From, string(m.Body), m.Data, time.UnixMilli(m.CreatedAt).UTC()}
}

type page struct {
	Messages []jsontext.Value `json:"messages"`
	// Next is always set, so that a reader can go on from it later.
	Next string `json:"next_cursor"`
	More bool   `json:"has_more"`
}

type inboxArgs struct {
	Cursor     string `json:"cursor,omitzero"`
	UnreadOnly bool   `json:"unread_only,omitzero"`
	Limit      int    `json:"limit,omitzero" schema:"minimum: 1, maximum: 100, default: 50"`
}

func (s *Service) inbox(ctx context.Context, caller *api.Caller, args inboxArgs) (page, error) {
	// Every position up to this one has been committed or given up.
	var last int64
	if _, err := s.db.Get(ctx, &last, `SELECT inbox_position FROM tenants WHERE id = $1`, caller.Tenant); err != nil {
		return page{}, err
	}
	after, err := readCursor(args.Cursor, caller.Tenant, last)
	result := page{Next: cursorAt(caller.Tenant, last)}
	if err != nil || after == last {
		return result, err
	}
	// Positions are chosen apart, so that an index alone passes over the acknowledged messages.
	positions := `SELECT position FROM messages WHERE tenant = $1 AND position > $2 AND position <= $3`
	if args.UnreadOnly {
		positions += ` AND acked = FALSE`
	}
	query := selectStored + ` WHERE tenant = $1 AND position IN (` + positions + ` ORDER BY position LIMIT $4) ORDER BY position`
	var rows []stored
	if err := s.db.Select(ctx, &rows, query, caller.Tenant, after, last, args.Limit+1); err != nil {
		return page{}, err
	}
	bytes := 0
	for i, row := range rows {
		encoded, err := json.Marshal(row.show(), mcpcore.Lenient...)
		if err != nil {
			return page{}, err
		}
		bytes += len(encoded)
		if i == args.Limit || i > 0 && bytes > MaxPageBytes {
			result.Next, result.More = cursorAt(caller.Tenant, rows[i-1].Position), true
			break
		}
		result.Messages = append(result.Messages, encoded)
	}
	return result, nil
}

func cursorAt(tenant string, position int64) string { return fmt.Sprintf("%s:%d", tenant, position) }

// readCursor refuses one that would skip messages: another tenant's, or one from before the database was restored.
func readCursor(cursor, tenant string, last int64) (int64, error) {
	if cursor == "" {
		return 0, nil
	}
	digits, ours := strings.CutPrefix(cursor, tenant+":")
	position, err := strconv.ParseInt(digits, 10, 64)
	if !ours || err != nil || position > last {
		return 0, fault.ArgsInvalid.Errorf("cursor is not a next_cursor of this inbox; leave it out to start again").With("field", "cursor")
	}
	return position, nil
}

type waitArgs struct {
	Cursor     string `json:"cursor,omitzero"`
	UnreadOnly bool   `json:"unread_only,omitzero"`
	Seconds    int    `json:"timeout_s,omitzero" schema:"minimum: 0, maximum: 25, default: 20"`
}

func (s *Service) wait(ctx context.Context, caller *api.Caller, args waitArgs) (result page, _ error) {
	read := inboxArgs{Cursor: args.Cursor, UnreadOnly: args.UnreadOnly || args.Cursor == "", Limit: 50}
	err := s.waits.Await(ctx, caller.Tenant, inboxTopic(caller.Tenant), time.Duration(args.Seconds)*time.Second, func() (_ bool, err error) {
		result, err = s.inbox(ctx, caller, read)
		read.Cursor = result.Next
		return len(result.Messages) > 0, err
	})
	return result, err
}

type ackArgs struct {
	IDs []string `json:"message_ids" schema:"maxItems: 200"`
}

type ackResult struct {
	// Acked counts those that were not acknowledged before.
	Acked int64 `json:"acked"`
}

func (s *Service) ack(ctx context.Context, caller *api.Caller, args ackArgs) (result ackResult, _ error) {
	err := s.db.Write(ctx, caller.Tenant, func(tx database.Session) error {
		for _, id := range args.IDs {
			if !IsID(id) {
				continue
			}
			changed, err := tx.Exec(ctx, `UPDATE messages SET acked = TRUE WHERE tenant = $1 AND id = $2 AND NOT acked`, caller.Tenant, id)
			if err != nil {
				return err
			}
			result.Acked += changed
		}
		return nil
	})
	return result, err
}
