package message

import (
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

// minNotices is how many unacknowledged notices even the smallest inbox keeps.
const minNotices = 100

// A Message is one that is about to be delivered.
type Message struct {
	// From is empty for the host.
	From string
	To   []string
	// Thread is one that the sender may write to, or a new id.
	Thread string
	Body   string
	Data   jsontext.Value
}

// A Receipt says what became of a message. It has no ids if nobody got it.
type Receipt struct {
	ID          string    `json:"message_id,omitzero"`
	Thread      string    `json:"thread_id,omitzero"`
	Seq         int64     `json:"seq,omitzero"`
	DeliveredTo []string  `json:"delivered_to"`
	Refused     []Refusal `json:"refused"`
	// Duplicate says that this is the receipt of an earlier call with the same dedupe_key.
	Duplicate bool `json:"duplicate,omitzero"`
}

// A Refusal is a recipient who did not get a message.
type Refusal struct {
	Address string     `json:"address"`
	Code    fault.Code `json:"code"`
}

// Send delivers a tenant's message, and counts it. The transaction's subject must be the sender.
func (s *Service) Send(ctx context.Context, tx database.Session, caller *api.Caller, m Message) (Receipt, error) {
	now, counter := time.Now(), sentThisHour(caller.Tenant)
	total, err := counter.Add(ctx, tx, now, 1)
	if err != nil {
		return Receipt{}, err
	}
	if total > caller.Plan.Limits[plan.MsgsPerHour] {
		return Receipt{}, caller.Plan.ExceededUntil(fault.QuotaExceeded, plan.MsgsPerHour, total-1, now, counter.ResetsAt(now))
	}
	m.From = caller.Tenant
	return s.addToThread(ctx, tx, delivery{Message: m})
}

// Notify delivers a message that no quota and no full inbox refuses, such as the outcome of a task.
func (s *Service) Notify(ctx context.Context, tx database.Session, m Message) error {
	_, err := s.addToThread(ctx, tx, delivery{Message: m, notice: true})
	return err
}

// Announce is [Service.Notify] for the host's own news. It is in no thread, so its recipients do not learn of each other.
// The transaction may have any subjects. A recipient that does not exist is skipped, and data over 16 KiB is left out.
// It locks each inbox until the commit, so several calls in one transaction must go in the order of their recipients.
func (s *Service) Announce(ctx context.Context, tx database.Session, to []string, body string, data any) error {
	encoded, err := json.Marshal(data, mcpcore.Lenient...)
	if err != nil {
		return err
	}
	if data == nil || len(encoded) > maxBytes {
		encoded = nil
	}
	m := Message{To: to, Thread: NewID("thread"), Body: printable.Cut(body, maxBytes), Data: encoded}
	_, _, err = s.deliver(ctx, tx, delivery{Message: m, notice: true, seq: 1})
	return err
}

type delivery struct {
	Message
	notice bool
	seq    int64
}

// addToThread makes the thread if there is none, and keeps it as long as any of its messages.
func (s *Service) addToThread(ctx context.Context, tx database.Session, d delivery) (Receipt, error) {
	_, err := tx.Get(ctx, &d.seq, `INSERT INTO threads (id, last_seq, expires_at) VALUES ($1, 1, 0)
		ON CONFLICT (id) DO UPDATE SET last_seq = threads.last_seq + 1 RETURNING last_seq`, d.Thread)
	if err != nil {
		return Receipt{}, err
	}
	receipt, expires, err := s.deliver(ctx, tx, d)
	if err != nil {
		return Receipt{}, err
	}
	for _, member := range append([]string{d.From}, receipt.DeliveredTo...) {
		_, err := tx.Exec(ctx, `INSERT INTO thread_members (thread, tenant) SELECT $1, id FROM tenants WHERE id = $2 ON CONFLICT DO NOTHING`, d.Thread, member)
		if err != nil {
			return Receipt{}, err
		}
	}
	_, err = tx.Exec(ctx, `UPDATE threads SET expires_at = $2 WHERE id = $1 AND expires_at < $2`, d.Thread, expires)
	return receipt, err
}

// deliver also returns when the last copy expires. It locks inboxes in order, so that two deliveries cannot deadlock.
func (s *Service) deliver(ctx context.Context, tx database.Session, d delivery) (_ Receipt, lastExpiry int64, _ error) {
	now, receipt := time.Now(), Receipt{ID: NewID("msg"), Thread: d.Thread, Seq: d.seq}
	for _, address := range distinct(d.To) {
		box, err := s.lockInbox(ctx, tx, address)
		if err != nil {
			return Receipt{}, 0, err
		}
		refusal, err := box.makeRoom(ctx, tx, d)
		if err != nil {
			return Receipt{}, 0, err
		}
		if refusal != "" {
			receipt.Refused = append(receipt.Refused, Refusal{printable.Cut(address, 64), refusal})
			continue
		}
		expires := now.Add(time.Duration(box.limits[plan.CallsRetentionDays]) * day).UnixMilli()
		_, err = tx.Exec(ctx, `INSERT INTO messages (tenant, position, id, thread, seq, sender, notice, created_at, expires_at, body, data)
			VALUES ($1, $2, $3, $4, $5, NULLIF($6, ''), $7, $8, $9, $10, $11)`,
			address, box.Position, receipt.ID, d.Thread, d.seq, d.From, d.notice, now.UnixMilli(), expires, []byte(d.Body), []byte(d.Data))
		if err != nil {
			return Receipt{}, 0, err
		}
		tx.Notify(inboxTopic(address))
		receipt.DeliveredTo, lastExpiry = append(receipt.DeliveredTo, address), max(lastExpiry, expires)
	}
	return receipt, lastExpiry, nil
}

func distinct(addresses []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(addresses)))
}

func inboxTopic(tenant string) string { return "inbox " + tenant }

// A lockedInbox has no Tenant if there is no such tenant.
type lockedInbox struct {
	Tenant   string `db:"id"`
	Plan     string `db:"plan"`
	Disabled bool   `db:"disabled"`
	Position int64  `db:"inbox_position"`
	limits   map[plan.Quota]int64
}

// lockInbox takes the next position. The tenant's row stays locked until the commit, so
// positions become visible in order, and a cursor never passes one that is yet to come.
func (s *Service) lockInbox(ctx context.Context, tx database.Session, address string) (box lockedInbox, err error) {
	if IsID(address) {
		_, err = tx.Get(ctx, &box, `UPDATE tenants SET inbox_position = inbox_position + 1 WHERE id = $1 RETURNING id, plan, disabled, inbox_position`, address)
	}
	box.limits = s.plans.Of(box.Plan).Limits
	return box, err
}

// makeRoom returns why the inbox refuses a delivery, or else "".
func (box lockedInbox) makeRoom(ctx context.Context, tx database.Session, d delivery) (refusal fault.Code, _ error) {
	if box.Tenant == "" || box.Disabled && !d.notice {
		return fault.AgentNotFound, nil
	}
	unread, err := countUnread(ctx, tx, box.Tenant, d.From)
	if err != nil {
		return "", err
	}
	limit := box.limits[plan.InboxRowsMax]
	switch {
	// A sender stops once it holds as much as is still free, so that it always leaves room for others.
	case !d.notice && unread.FromSender >= limit-unread.Messages:
		return fault.RecipientInboxFull, nil
	case d.notice && unread.Notices >= max(limit, minNotices):
		if err := box.dropOldest(ctx, tx, `acked = FALSE AND notice`, 1); err != nil {
			return "", err
		}
	}
	// An acknowledged message is kept only while it is among the latest.
	return "", box.dropOldest(ctx, tx, `acked = TRUE AND position <= $3`, 10, box.Position-limit)
}

func (box lockedInbox) dropOldest(ctx context.Context, tx database.Session, condition string, most int, args ...any) error {
	_, err := tx.Exec(ctx, `DELETE FROM messages WHERE tenant = $1 AND position IN (SELECT position FROM messages WHERE tenant = $1 AND `+condition+` ORDER BY position LIMIT $2)`,
		append([]any{box.Tenant, most}, args...)...)
	return err
}

// unreadCounts keep notices apart from the messages that inbox_rows_max counts.
type unreadCounts struct {
	Notices    int64 `db:"notices"`
	Messages   int64 `db:"messages"`
	FromSender int64 `db:"from_sender"`
}

func countUnread(ctx context.Context, from database.Session, tenant, sender string) (counts unreadCounts, err error) {
	_, err = from.Get(ctx, &counts, `SELECT count(*) FILTER (WHERE notice) AS notices, count(*) FILTER (WHERE NOT notice) AS messages,
		count(*) FILTER (WHERE NOT notice AND sender = $2) AS from_sender FROM messages WHERE tenant = $1 AND acked = FALSE`, tenant, sender)
	return counts, err
}
