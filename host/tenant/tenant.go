// Package tenant makes tenants, and says whose a key is. The database
// holds only digests of keys, tokens, invitations and session ids.
package tenant

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/netip"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/plan"
)

// Options configure a [Service].
type Options struct {
	DB    *database.DB
	Plans *plan.Set
	// PublicURL is the origin that clients reach, and MCPPath the endpoint's path on it.
	PublicURL, MCPPath string
	SupportURL         string
	Signup             Policy
	// SignupsPerHour limits each address but those in FleetIPs. Zero means 5.
	SignupsPerHour int
	FleetIPs       []netip.Prefix
	Metrics        prometheus.Registerer
	// EndLinks ends the links that give access to a tenant's tools, when its key is reset.
	EndLinks func(ctx context.Context, tx database.Session, tenant string) error
}

// A Service keeps nothing of a tenant in memory, so a change holds on every replica at once.
type Service struct {
	o       Options
	db      *database.DB
	signups *prometheus.CounterVec
	parts   *api.Parts
}

// New returns the tenants of a database.
func New(o Options) *Service {
	o.PublicURL, o.MCPPath = strings.TrimRight(o.PublicURL, "/"), cmp.Or(o.MCPPath, "/mcp")
	o.Signup, o.SignupsPerHour = cmp.Or(o.Signup, Open), cmp.Or(o.SignupsPerHour, 5)
	s := &Service{o: o, db: o.DB, signups: promauto.With(o.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "mcpgate_host_signups_total", Help: "Tenants made, by their way in.",
	}, []string{"way"})}
	for _, way := range []string{waySignup, wayHandoff, wayImplicit, wayInvite, wayGateway} {
		s.signups.WithLabelValues(way)
	}
	return s
}

// The ways in which a tenant is made. The last three are also its source.
const (
	waySignup   = "signup"
	wayHandoff  = "handoff"
	wayImplicit = "implicit"
	wayInvite   = "invite"
	wayGateway  = "gateway"
)

// A Tenant is a row of the table tenants.
type Tenant struct {
	ID     string `db:"id"`
	Name   string `db:"name"`
	Plan   string `db:"plan"`
	Source string `db:"source"`
	// Synthetic is the label of a test tenant.
	Synthetic      string  `db:"synthetic"`
	SignupAddress  *string `db:"signup_address"`
	Disabled       bool    `db:"disabled"`
	DisabledReason Reason  `db:"disabled_reason"`
	// OwnerEmail is that of the person who has claimed it, if any.
	OwnerEmail string `db:"owner_email"`
	// These are in Unix milliseconds.
	CreatedAt  int64 `db:"created_at"`
	DisabledAt int64 `db:"disabled_at"`
}

// standing lists the columns of tenants, as t, that [Service.actAs] needs.
const standing = `t.id, t.plan, t.disabled, t.disabled_reason, t.disabled_at`

// draft returns a caller's new tenant, which is not stored yet.
func (s *Service) draft(caller *api.Caller, name, source string) Tenant {
	t := Tenant{
		ID: "t_" + strings.ToLower(rand.Text()[:8]), Name: name, Plan: s.o.Plans.Default.Name, Source: source,
		Synthetic: cleanLabel(caller.Synthetic), CreatedAt: time.Now().UnixMilli(),
	}
	if caller.Address.IsValid() {
		t.SignupAddress = new(caller.Address.String())
	}
	if t.Synthetic == "" && s.isFleet(caller.Address) {
		t.Synthetic = FleetLabel
	}
	return t
}

// insert stores a tenant, unless signup is paused. Its gateway caller and its expiry may be nil.
func insert(ctx context.Context, tx database.Session, t Tenant, gatewayCaller *string, expiresAt *int64) error {
	if err := refuseIfPaused(ctx, tx); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `INSERT INTO tenants (id, name, plan, source, synthetic, signup_address, created_at, gateway_caller, expires_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`, t.ID, t.Name, t.Plan, t.Source, t.Synthetic, t.SignupAddress, t.CreatedAt, gatewayCaller, expiresAt)
	return err
}

// actAs makes a caller that of a tenant, unless the tenant is disabled.
func (s *Service) actAs(caller *api.Caller, t Tenant, keyLabel string) error {
	if t.Disabled {
		return s.errDisabled(t, keyLabel)
	}
	caller.Tenant, caller.Key, caller.Plan = t.ID, keyLabel, s.o.Plans.Of(t.Plan)
	return nil
}

// introduce cannot fail, since the result that it adds to holds a new tenant's only copy of its key. host.whoami has the same fields.
func (s *Service) introduce(ctx context.Context, caller api.Caller, t Tenant, on api.Occasion) jsontext.Value {
	caller.Grant = nil
	_ = s.actAs(&caller, t, ownKey) // a new tenant is not disabled
	fields, _ := s.parts.Introduce(ctx, &caller, on)
	return fields
}

func (s *Service) askTheOperator() string {
	if s.o.SupportURL == "" {
		return "ask the host's operator"
	}
	return "ask at " + s.o.SupportURL
}

// Part has signup, and the tools of a tenant's own account. The other parts add to their results.
func (s *Service) Part(parts *api.Parts) api.Part {
	s.parts = parts
	return api.Part{Tools: s.tools(), Export: s.export, Chores: []api.Chore{
		api.Pruning("tenants", s.Prune), api.Pruning("signup addresses", s.forgetAddresses), api.Pruning("counters", s.db.PruneCounters),
	}}
}

func (s *Service) tools() []*api.Tool {
	return []*api.Tool{
		api.Define(api.Tool{
			Name: "signup", Scope: api.AnyKey, Write: true, Keyless: true, ForNewcomers: true, SecretResult: true,
			Description: "Make a tenant, and get its key, which is shown once. Pass it as tenant_key on every later call, " +
				"or as the header Authorization: Bearer KEY. If you have a key already, use that.",
		}, s.signup),
		api.Define(api.Tool{
			Name: "host.redeem", Scope: api.AnyKey, Write: true, Keyless: true, ForNewcomers: true, SecretResult: true,
			Description: "Exchange a handoff token from signup for the tenant's key, once.",
		}, s.redeem),
		api.Define(api.Tool{Name: "host.whoami", Scope: api.AnyKey, Description: "Show your tenant, its namespace and its plan."}, s.whoami),
		api.Define(api.Tool{
			Name: "host.key.rotate", Alias: true, Write: true, Destructive: true, SecretResult: true,
			Description: "Replace your key and your personal URL. The old ones stop working at once, so save the new ones. " +
				"It cannot be retried, even with idempotencyKey: if the reply is lost, only the operator can let you in again. " +
				"To be safe, make and save the new key yourself, and pass its digest as key_sha256; after a lost reply, use whichever key works.",
		}, s.rotate),
	}
}

type account struct {
	Tenant      string `json:"tenant"`
	Namespace   string `json:"namespace"`
	DisplayName string `json:"display_name"`
	Plan        string `json:"plan"`
	Source      string `json:"source,omitzero"`
	KeyAge      *int64 `json:"key_age_s,omitzero"`
	Links       struct {
		Support string `json:"support,omitzero"`
		Plans   string `json:"plans"`
		Status  string `json:"status"`
		Help    string `json:"help"`
	} `json:"links"`
	OfParts jsontext.Value `json:",embed"` //nolint:staticcheck // it knows only the options of encoding/json
}

func (s *Service) whoami(ctx context.Context, caller *api.Caller, _ struct{}) (account, error) {
	var row struct {
		Tenant
		KeyCreatedAt *int64 `db:"key_created_at"`
	}
	_, err := s.db.Get(ctx, &row, `SELECT t.name, t.source, k.created_at AS key_created_at
		FROM tenants t LEFT JOIN keys k ON k.tenant = t.id AND k.label = $2 WHERE t.id = $1`, caller.Tenant, caller.Key)
	if err != nil {
		return account{}, err
	}
	result := account{Tenant: caller.Tenant, Namespace: caller.Tenant, DisplayName: cmp.Or(row.Name, caller.Tenant), Plan: caller.Plan.Name, Source: row.Source}
	result.Links.Support = s.o.SupportURL
	result.Links.Plans, result.Links.Status, result.Links.Help = s.o.PublicURL+"/plans.json", s.o.PublicURL+"/status", s.o.PublicURL+"/help/"
	if row.KeyCreatedAt != nil {
		result.KeyAge = new(max(0, time.Now().UnixMilli()-*row.KeyCreatedAt) / 1000)
	}
	result.OfParts, err = s.parts.Introduce(ctx, caller, api.OnWhoami)
	return result, err
}
