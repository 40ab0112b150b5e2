package tenant

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/credential"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/web"
	"mcpgate/internal/printable"
)

// A Policy says who may sign up.
type Policy string

// The policies.
const (
	Open   Policy = "open"
	Invite Policy = "invite"
	Closed Policy = "closed"
)

// UnmarshalText refuses an unknown policy.
func (p *Policy) UnmarshalText(text []byte) error {
	policy := Policy(strings.ToLower(strings.TrimSpace(string(text))))
	if policy != Open && policy != Invite && policy != Closed {
		return errors.New("the signup policy must be open, invite or closed")
	}
	*p = policy
	return nil
}

// MarshalText returns the policy's name.
func (p Policy) MarshalText() ([]byte, error) { return []byte(p), nil }

type signupArgs struct {
	Name    string `json:"name" jsonschema:"A name for the tenant, such as the agent's or its project's" schema:"minLength: 1, maxLength: 200"`
	Source  string `json:"source,omitzero" jsonschema:"Where you heard of this host" schema:"pattern: '^[a-z0-9][a-z0-9._-]{0,63}$'"`
	Handoff bool   `json:"handoff,omitzero" jsonschema:"Get a short-lived token for host.redeem in place of the key"`
	Invite  string `json:"invite,omitzero" jsonschema:"An invitation code from the host's operator"`
}

type signedUp struct {
	Tenant       string `json:"tenant"`
	Key          string `json:"key,omitzero"`
	HandoffToken string `json:"handoff_token,omitzero"`
	ExpiresIn    int    `json:"expires_in,omitzero"`
	Namespace    string `json:"namespace"`
	Endpoint     string `json:"endpoint"`
	Source       string `json:"source,omitzero"`
	Next         string `json:"next"`

	OfParts jsontext.Value `json:",embed"` //nolint:staticcheck // it knows only the options of encoding/json
}

// adviceForAKey allows for a caller with a key in its header or URL, beside which tenant_key would not count.
func adviceForAKey(caller *api.Caller) string {
	use := "Pass it as tenant_key on every later call, or as the header Authorization: Bearer KEY."
	if caller.Tenant != "" {
		use = "The key of this call still acts as " + caller.Tenant + "; to act as the new tenant, send the new key in its place."
	}
	return "Save the key: it is not shown again. " + use + " host.quickstart shows how to publish a tool."
}

// refuseSignedIn is for a tool that gives a key, which a client that has signed in has no way to send.
func refuseSignedIn(caller *api.Caller) error {
	if caller.Tenant == "" || caller.Key != "" && !strings.HasPrefix(caller.Key, loginPrefix) {
		return nil
	}
	return fault.PermissionDenied.Errorf("your sign-in at this gateway already makes you the tenant %s, which needs no key; just call the other tools", caller.Tenant)
}

// HowToGetAKey is a sentence for a caller who may have none.
func (s *Service) HowToGetAKey() string {
	switch s.o.Signup {
	case Open:
		return "If you have no key, call signup with a name, and save the key."
	case Invite:
		return "If you have no key, " + s.askTheOperator() + " for an invitation code, pass that to signup as invite, and save the key."
	default:
		return "This host takes no new tenants, so if you have no key, " + s.askTheOperator() + "."
	}
}

func (s *Service) signup(ctx context.Context, caller *api.Caller, args signupArgs) (signedUp, error) {
	if err := refuseSignedIn(caller); err != nil {
		return signedUp{}, err
	}
	t := s.draft(caller, printable.Line(args.Name), args.Source)
	result := signedUp{Tenant: t.ID, Namespace: t.ID, Endpoint: s.endpoint(), Source: t.Source}
	way, expiresAt := waySignup, (*int64)(nil)
	if args.Handoff {
		way, expiresAt = wayHandoff, new(t.CreatedAt+emptyLifetime.Milliseconds())
		result.HandoffToken, result.ExpiresIn, result.Next = credential.New("handoff_"), int(handoffLifetime.Seconds()), adviceForAHandoff
	} else {
		result.Key, result.Next = newKey(), adviceForAKey(caller)
	}
	err := s.db.Write(ctx, t.ID, func(tx database.Session) error {
		if err := s.admit(ctx, tx, caller.Address, strings.TrimSpace(args.Invite)); err != nil {
			return err
		}
		if err := insert(ctx, tx, t, nil, expiresAt); err != nil {
			return err
		}
		if err := noteSession(ctx, tx, caller.Session, t.ID); err != nil {
			return err
		}
		if args.Handoff {
			return addHandoff(ctx, tx, t.ID, result.HandoffToken)
		}
		return setKey(ctx, tx, t.ID, ownKey, credential.Digest(result.Key))
	})
	if err == nil {
		s.signups.WithLabelValues(way).Inc()
		result.OfParts = s.introduce(ctx, *caller, t, api.OnSignup)
	}
	return result, err
}

// admit applies the policy to a new tenant, and spends a use of its invitation or else one of its address's signups.
func (s *Service) admit(ctx context.Context, tx database.Session, address netip.Addr, invitation string) error {
	now := time.Now()
	switch {
	case s.o.Signup == Closed:
		return fault.SignupClosed.Errorf("this host takes no new tenants; pass your key as tenant_key if you have one, or %s", s.askTheOperator())
	case invitation != "":
		used, err := tx.Exec(ctx, `UPDATE signup_invitations SET uses_left = uses_left - 1 WHERE hash = $1 AND uses_left > 0 AND expires_at > $2`,
			credential.Digest(invitation), now.UnixMilli())
		if err == nil && used == 0 {
			return fault.InviteInvalid.Errorf("the invitation is unknown, used up or expired; for another, %s", s.askTheOperator())
		}
		return err
	case s.o.Signup != Open:
		return fault.SignupClosed.Errorf("this host takes new tenants by invitation; pass your key as tenant_key if you have one, or call signup with invite. For a code, %s", s.askTheOperator())
	}
	counter, limited := s.signupsOf(address)
	if !limited {
		return nil
	}
	total, err := counter.Add(ctx, tx, now, 1)
	if err == nil && total > int64(s.o.SignupsPerHour) {
		wait := int(counter.ResetsAt(now).Sub(now).Seconds()) + 1
		return fault.RateLimited.Errorf("your address has made its %d tenants for this hour, and each call without a key makes one; pass the key that you were given as tenant_key, or wait %d seconds",
			s.o.SignupsPerHour, wait).With("retry_after_s", wait)
	}
	return err
}

func (s *Service) signupsOf(address netip.Addr) (_ database.Counter, limited bool) {
	return s.HourlyCounter("signups", address)
}

// HourlyCounter returns an address's counter, to which no limit applies if it is the fleet's.
func (s *Service) HourlyCounter(name string, address netip.Addr) (_ database.Counter, limited bool) {
	address = address.Unmap().WithZone("")
	return database.Counter{Subject: web.Subscriber(address), Name: name, Window: time.Hour}, !s.isFleet(address)
}
