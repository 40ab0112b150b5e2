package share

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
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

// Traits are what a tool's users rely on.
type Traits struct {
	Version      int64    `json:"version"`
	SchemaDigest string   `json:"schema"`
	Network      bool     `json:"network"`
	Secrets      []string `json:"secrets"`
}

func changesBetween(before, after Traits) (changes []Change) {
	if before.SchemaDigest != after.SchemaDigest {
		changes = append(changes, NewSchema)
	}
	if after.Network && !before.Network {
		changes = append(changes, GainsNetwork)
	}
	if slices.ContainsFunc(after.Secrets, func(name string) bool { return !slices.Contains(before.Secrets, name) }) {
		changes = append(changes, GainsSecrets)
	}
	return changes
}

// usersOf returns the members of the groups that a tool is shared with, and if it is public, those who have lately called it or have it on a schedule.
func usersOf(ctx context.Context, from database.Session, owner, tool string) (tenants []string, err error) {
	now, ofTool := time.Now(), ` WHERE s.owner = $1 AND s.tool = $2 AND `+keyLasts("s", "$3")
	err = from.Select(ctx, &tenants, `SELECT m.tenant FROM shares s JOIN members m ON m.owner = s.owner AND m.group_name = s.group_name`+ofTool+` AND m.tenant <> $1
		UNION SELECT c.tenant FROM shares s JOIN share_callers c ON c.owner = s.owner AND c.tool = s.tool`+ofTool+` AND s.visibility = 'public' AND c.called_at > $4
		UNION SELECT t.tenant FROM shares s JOIN triggers t ON t.tool = $5`+ofTool+` AND s.visibility = 'public' AND t.tenant <> $1`,
		owner, tool, now.UnixMilli(), now.Add(-recently).UnixMilli(), owner+"."+tool)
	return tenants, err
}

// Announcing runs a step that changes a tool or its shares. Then it tells the tool's users how
// it differs from when it last had any, so that a change is not hidden by making it in private.
func (s *Service) Announcing(ctx context.Context, tx database.Session, owner *api.Caller, tool string, step func() error) error {
	if _, _, err := s.noteTraits(ctx, tx, owner.Tenant, tool); err != nil {
		return err
	}
	if err := step(); err != nil {
		return err
	}
	users, change, err := s.noteTraits(ctx, tx, owner.Tenant, tool)
	if err != nil || len(change.Changes) == 0 {
		return err
	}
	return s.announce(ctx, tx, owner, users, change)
}

// noteTraits stores those of a tool that has users, and returns how they differ from the last that were stored.
func (s *Service) noteTraits(ctx context.Context, tx database.Session, owner, tool string) (users []string, change changed, err error) {
	if users, err = usersOf(ctx, tx, owner, tool); len(users) == 0 {
		return nil, change, err
	}
	now, err := s.Traits(ctx, tx, owner, tool)
	if err != nil {
		return nil, change, err
	}
	var stored string
	if _, err := tx.Get(ctx, &stored, `SELECT known_traits FROM tools WHERE tenant = $1 AND name = $2`, owner, tool); err != nil {
		return nil, change, err
	}
	if known := new(Traits); json.Unmarshal([]byte(stored), known) == nil { // it is empty until the tool has had users
		change = changed{owner + "." + tool, now.Version, changesBetween(*known, now)}
	}
	encoded, err := json.Marshal(now)
	if err == nil {
		_, err = tx.Exec(ctx, `UPDATE tools SET known_traits = $3 WHERE tenant = $1 AND name = $2`, owner, tool, string(encoded))
	}
	return users, change, err
}

// announce refuses an owner who has caused too many such messages, since it could else fill their inboxes.
func (s *Service) announce(ctx context.Context, tx database.Session, owner *api.Caller, users []string, change changed) error {
	now, counter := time.Now(), database.Counter{Subject: owner.Tenant, Name: "announced_changes", Window: time.Hour}
	total, err := counter.Add(ctx, tx, now, 1)
	if err != nil {
		return err
	}
	if total > owner.Plan.Limits[plan.MsgsPerHour] {
		return owner.Plan.Exceeded(fault.RateLimited, plan.MsgsPerHour, total-1, "so many changes of your shared tools have been announced to their users in this hour; wait, or try a change with host.spec.test").
			With("retry_after_s", int(counter.ResetsAt(now).Sub(now).Seconds())+1)
	}
	n := notice{Changed: change}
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
