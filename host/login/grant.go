package login

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"

	"mcpgate/host/api"
	"mcpgate/host/credential"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/tenant"
	"mcpgate/internal/printable"
)

const (
	codeLifetime   = 5 * time.Minute
	accessLifetime = time.Hour
	// idleLifetime is how long a sign-in lasts after its last refresh.
	idleLifetime = 30 * 24 * time.Hour
)

// A prefix says what a signed text is good for.
const (
	codePrefix    = "hostcode_"
	accessPrefix  = "hosttoken_"
	refreshPrefix = "hostrefresh_"
)

func (s *Service) sign(prefix, text string) string { return prefix + s.Secrets.Sign(prefix, text) }

func (s *Service) verify(prefix, signed string) (text string, ok bool) {
	if signed, ok = strings.CutPrefix(signed, prefix); !ok {
		return "", false
	}
	return s.Secrets.Verify(prefix, signed)
}

// A token names a sign-in by its key's id.
type token struct {
	keyID string
	// number is an access token's expiry in Unix seconds, a refresh token's generation, and 0 in a code.
	number int64
}

func (s *Service) signToken(prefix string, t token) string {
	return s.sign(prefix, t.keyID+"."+strconv.FormatInt(t.number, 10))
}

func (s *Service) readToken(prefix, signed string) (t token, ok bool) {
	text, ok := s.verify(prefix, signed)
	keyID, number, _ := strings.Cut(text, ".")
	t.keyID = keyID
	t.number, _ = strconv.ParseInt(number, 10, 64)
	return t, ok
}

// Authenticate makes a caller that of the sign-in whose access token it sent.
func (s *Service) Authenticate(ctx context.Context, caller *api.Caller, accessToken string) error {
	switch t, ok := s.readToken(accessPrefix, accessToken); {
	case !ok:
		return fault.BearerInvalid.Errorf("this is not an access token of this host; sign in, or take a key to the URL without /login")
	case t.number <= time.Now().Unix():
		return fault.KeyExpired.Errorf("the access token has expired; refresh it")
	default:
		return s.Tenants.AuthenticateLogin(ctx, caller, t.keyID)
	}
}

// signIn returns the code of a new sign-in, which lasts only as long as the code unless that is exchanged.
func (s *Service) signIn(ctx context.Context, caller *api.Caller, key string, r *request) (code string, _ error) {
	if err := s.Tenants.Authenticate(ctx, caller, key, ""); err != nil {
		return "", err
	}
	login := tenant.Login{Client: printable.Cut(r.Destination(), 64), Scopes: r.Granted, Until: time.Now().Add(codeLifetime)}
	err := s.Tenants.AddLogin(ctx, caller, login, func(tx database.Session, keyID string) error {
		code = s.signToken(codePrefix, token{keyID: keyID})
		_, err := tx.Exec(ctx, `INSERT INTO logins (key_hash, tenant, client, redirect, challenge) VALUES ($1, $2, $3, $4, $5)`,
			keyID, caller.Tenant, credential.Digest(r.ClientID), credential.Digest(r.RedirectURI), r.CodeChallenge)
		return err
	})
	return code, err
}

// A grant is a row of the table logins.
type grant struct {
	Client     string `db:"client"`
	Redirect   string `db:"redirect"`
	Challenge  string `db:"challenge"`
	Generation int64  `db:"generation"`
	IssuedAt   int64  `db:"issued_at"`
}

// A verdict is what a client's request does to its sign-in.
type verdict int

const (
	end     verdict = iota // it is revoked
	advance                // it gets the next refresh token
	repeat                 // it gets the newest refresh token again
)

// settle has judge decide on a client's sign-in, while no other replica can. It returns no tokens for one that it ends.
func (s *Service) settle(ctx context.Context, keyID, clientID string, judge func(grant) (verdict, error)) (tokens *oidc.AccessTokenResponse, _ error) {
	var caller api.Caller
	if err := s.Tenants.AuthenticateLogin(ctx, &caller, keyID); err != nil {
		return nil, err
	}
	err := s.Tenants.RenewLogin(ctx, &caller, func(tx database.Session) (until time.Time, _ error) {
		var g grant
		if _, err := tx.Get(ctx, &g, `SELECT client, redirect, challenge, generation, issued_at FROM logins WHERE key_hash = $1`, keyID); err != nil {
			return until, err
		}
		if g.Client != credential.Digest(clientID) {
			return until, oidc.ErrInvalidGrant().WithDescription("it was issued to another client")
		}
		v, err := judge(g)
		if err != nil || v == end {
			return until, err
		}
		now := time.Now()
		if v == advance {
			g.Generation++
			_, err = tx.Exec(ctx, `UPDATE logins SET generation = $2, issued_at = $3 WHERE key_hash = $1`, keyID, g.Generation, now.UnixMilli())
		}
		tokens = &oidc.AccessTokenResponse{
			TokenType: oidc.BearerToken, ExpiresIn: uint64(accessLifetime.Seconds()), Scope: strings.Fields(api.JoinScopes(caller.Grant.Scopes)),
			AccessToken:  s.signToken(accessPrefix, token{keyID, now.Add(accessLifetime).Unix()}),
			RefreshToken: s.signToken(refreshPrefix, token{keyID, g.Generation}),
		}
		return now.Add(idleLifetime), err
	})
	return tokens, err
}
