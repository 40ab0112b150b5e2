package share

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/riverqueue/river"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
)

// A Change is a difference between two versions that a tool's users must know of.
type Change string

// The changes.
const (
	NewSchema    Change = "schema"
	GainsNetwork Change = "network"
	GainsSecrets Change = "secrets"
)

var wordsFor = map[Change]string{
	NewSchema:    "the schema of its arguments has changed",
	GainsNetwork: "it can now reach the network, and so pass on your arguments",
	GainsSecrets: "it uses secrets that it did not before",
}

// Users returns the members of the groups that a tool is shared with, and if it is public, its recent callers.
func Users(ctx context.Context, from database.Session, owner, tool string) (tenants []string, err error) {
	err = from.Select(ctx, &tenants, `SELECT m.tenant FROM shares s JOIN members m ON m.owner = s.owner AND m.group_name = s.group_name
			WHERE s.owner = $1 AND s.tool = $2 AND m.tenant <> $1
		UNION SELECT c.tenant FROM shares s JOIN share_callers c ON c.owner = s.owner AND c.tool = s.tool
			WHERE s.owner = $1 AND s.tool = $2 AND s.visibility = 'public' AND c.called_at > $3`, owner, tool, time.Now().Add(-recently).UnixMilli())
	return tenants, err
}

// Announce tells a tool's users how its current version differs from the last. An owner who
// has caused too many such messages is refused, since it could else fill their inboxes.
func (s *Service) Announce(ctx context.Context, tx database.Session, owner *api.Caller, users []string, tool string, version int64, changes []Change) error {
	now, counter := time.Now(), database.Counter{Subject: owner.Tenant, Name: "announced_changes", Window: time.Hour}
	total, err := counter.Add(ctx, tx, now, 1)
	if err != nil {
		return err
	}
	if total > owner.Plan.Limits[plan.MsgsPerHour] {
		return owner.Plan.Exceeded(fault.RateLimited, plan.MsgsPerHour, total-1, "so many changes of your shared tools have been announced to their users in this hour; wait, or try a change with host.spec.test").
			With("retry_after_s", int(counter.ResetsAt(now).Sub(now).Seconds())+1)
	}
	n := notice{Changed: changed{owner.Tenant + "." + tool, version, changes}}
	first := min(len(users), usersPerWrite)
	for n.To = range slices.Chunk(users[first:], usersPerWrite) {
		if err := s.Jobs.Add(ctx, tx, n); err != nil {
			return err
		}
	}
	n.To = users[:first]
	return s.send(ctx, tx, n)
}

// usersPerWrite keeps a write short. Those beyond it are told by jobs.
const usersPerWrite = 100

// A notice is an announcement to some of a tool's users.
type notice struct {
	To      []string `json:"to,omitempty"`
	Changed changed  `json:"tool_changed"`
}

type changed struct {
	Tool    string   `json:"tool"`
	Version int64    `json:"version"`
	Changes []Change `json:"changes"`
}

// Kind names the job.
func (notice) Kind() string { return "announce_change" }

func (s *Service) sendLater(ctx context.Context, job *river.Job[notice]) error {
	return s.DB.Write(ctx, "announcements", func(tx database.Session) error { return s.send(ctx, tx, job.Args) })
}

func (s *Service) send(ctx context.Context, tx database.Session, n notice) error {
	var words []string
	for _, change := range n.Changed.Changes {
		words = append(words, wordsFor[change])
	}
	body := fmt.Sprintf("%s, which is shared with you, is now at version %d: %s.", n.Changed.Tool, n.Changed.Version, strings.Join(words, "; "))
	return s.Messages.Announce(ctx, tx, n.To, body, notice{Changed: n.Changed})
}
