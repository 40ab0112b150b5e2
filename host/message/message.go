// Package message carries messages between tenants, and from the host to them.
package message

import (
	"context"
	"crypto/rand"
	"regexp"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/mcpcore"
)

const (
	day = 24 * time.Hour
	// maxBytes bounds a message's body and data together.
	maxBytes = 16 << 10
	// MaxPageBytes bounds the JSON of a list. A result holds it twice, and once escaped, and must stay under 1 MiB.
	MaxPageBytes = 256 << 10
)

// A Service keeps nothing in memory.
type Service struct {
	db    *database.DB
	plans *plan.Set
	waits *api.Waits
}

// New returns the messages of a database.
func New(db *database.DB, plans *plan.Set, waits *api.Waits) *Service {
	return &Service{db, plans, waits}
}

// Part has host.msg.*.
func (s *Service) Part() api.Part {
	return api.Part{
		Tools: []*api.Tool{
			api.Define(api.Tool{
				Name: "host.msg.send", Scope: api.MessagesWrite, Write: true, InModule: true, Description: "Send a message to other tenants, by namespace.",
			}, s.send),
			api.Define(api.Tool{Name: "host.msg.reply", Scope: api.MessagesWrite, Write: true, Description: "Write to all others in a thread."}, s.reply),
			api.Define(api.Tool{Name: "host.msg.inbox", Scope: api.MessagesRead, InModule: true, Description: "List your messages, oldest first."}, s.inbox),
			api.Define(api.Tool{
				Name: "host.msg.wait", Scope: api.MessagesRead, Description: "Wait for unacknowledged messages, or any after cursor.",
			}, s.wait),
			api.Define(api.Tool{
				Name: "host.msg.ack", Scope: api.MessagesWrite, Write: true, InModule: true, Description: "Mark messages as handled, which frees room for more.",
			}, s.ack),
		},
		Chores: []api.Chore{api.Pruning("messages", s.prune)},
		Usage:  s.usage,
		Export: s.export,
	}
}

// NewID returns an id that cannot be guessed.
func NewID(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:20]) }

// IsID reports whether a tenant's text could be an id or a namespace. The database cannot look up every string.
var IsID = regexp.MustCompile(`^[a-z0-9_]{1,64}$`).MatchString

// CheckSize refuses what a message cannot carry. Spaces and needless escapes do not count, since some clients add them.
func CheckSize(what, text string, object *api.Object) error {
	if !object.IsZero() {
		if err := object.Format(); err != nil {
			return err
		}
	}
	bytes := len(text) + len(object.Value)
	if bytes <= maxBytes {
		return nil
	}
	return fault.InvalidParams.Errorf("%s may have %s, and got %d bytes; send less, or split it", what, mcpcore.Size(maxBytes), bytes).With("max_bytes", maxBytes)
}

func sentThisHour(tenant string) database.Counter {
	return database.Counter{Subject: tenant, Name: "messages", Window: time.Hour}
}

func (s *Service) usage(ctx context.Context, tenant string) ([]plan.Use, error) {
	now, counter := time.Now(), sentThisHour(tenant)
	sent, err := counter.Used(ctx, s.db.Session, now)
	if err != nil {
		return nil, err
	}
	unread, err := countUnread(ctx, s.db.Session, tenant, "")
	return []plan.Use{{Quota: plan.MsgsPerHour, Used: sent, ResetsAt: counter.ResetsAt(now)}, {Quota: plan.InboxRowsMax, Used: unread.Messages}}, err
}

func (s *Service) prune(ctx context.Context, now time.Time) error {
	for table, key := range map[string]string{"messages": "tenant, position", "threads": "id", "dedupe_keys": "tenant, key"} {
		// The outer test spares a row that was renewed while this waited for it.
		err := s.db.Drain(ctx, "messages", `DELETE FROM `+table+` WHERE (`+key+`) IN (SELECT `+key+` FROM `+table+` WHERE expires_at <= $1 LIMIT 200) AND expires_at <= $1`, now.UnixMilli())
		if err != nil {
			return err
		}
	}
	return nil
}
