package tenant

import (
	"context"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/credential"
	"mcpgate/host/database"
	"mcpgate/host/fault"
)

const handoffLifetime = 5 * time.Minute

const adviceForAHandoff = "Whoever will hold the key calls host.redeem with the token. To keep the key out of every transcript, make it with " +
	"`openssl rand -hex 32 | tr -d '\\n' | tee tenant.key | openssl sha256`, and pass that digest as key_sha256."

func addHandoff(ctx context.Context, tx database.Session, tenant, token string) error {
	_, err := tx.Exec(ctx, `INSERT INTO handoffs (tenant, hash, expires_at) VALUES ($1, $2, $3)`, tenant, credential.Digest(token), time.Now().Add(handoffLifetime).UnixMilli())
	return err
}

type redeemArgs struct {
	HandoffToken string `json:"handoff_token" jsonschema:"From signup with handoff"`
	chosenKey
}

type redeemed struct {
	Tenant string `json:"tenant"`
	Key    string `json:"key,omitzero"`
	Next   string `json:"next,omitzero"`
}

// redeem gives a tenant its first key. None exists before, so none waits in the database.
func (s *Service) redeem(ctx context.Context, caller *api.Caller, args redeemArgs) (result redeemed, _ error) {
	if err := refuseSignedIn(caller); err != nil {
		return result, err
	}
	token := credential.Digest(strings.TrimSpace(args.HandoffToken))
	var hash string
	if result.Key, hash = args.orNew(); result.Key != "" {
		result.Next = adviceForAKey(caller)
	}
	err := s.db.Write(ctx, "handoff "+token, func(tx database.Session) (err error) {
		if result.Tenant, err = spendHandoff(ctx, tx, token); err != nil {
			return err
		}
		if err := refuseKeyInUse(ctx, tx, hash); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `UPDATE tenants SET expires_at = NULL WHERE id = $1`, result.Tenant); err != nil {
			return err
		}
		if err := noteSession(ctx, tx, caller.Session, result.Tenant); err != nil {
			return err
		}
		return setKey(ctx, tx, result.Tenant, ownKey, hash)
	})
	return result, err
}

func spendHandoff(ctx context.Context, tx database.Session, hash string) (tenant string, _ error) {
	var handoff struct {
		Tenant    string `db:"tenant"`
		Redeemed  bool   `db:"redeemed"`
		ExpiresAt int64  `db:"expires_at"`
	}
	switch found, err := tx.Get(ctx, &handoff, `SELECT tenant, redeemed, expires_at FROM handoffs WHERE hash = $1`, hash); {
	case err != nil:
		return "", err
	case !found:
		return "", fault.HandoffTokenInvalid.Errorf("this is not a handoff token of this host; pass the whole token, or call signup with handoff for a new one")
	case handoff.Redeemed:
		return "", fault.HandoffTokenRedeemed.Errorf("the token has been redeemed, and works only once; if that was not you, call signup for a new tenant")
	case handoff.ExpiresAt <= time.Now().UnixMilli():
		return "", fault.HandoffTokenExpired.Errorf("the token lasts %.0f seconds, and has expired; call signup again", handoffLifetime.Seconds())
	}
	_, err := tx.Exec(ctx, `UPDATE handoffs SET redeemed = TRUE WHERE hash = $1`, hash)
	return handoff.Tenant, err
}
