package login

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"mcpgate/host/credential"
	"mcpgate/host/fault"
)

// repeatTime is how long a refresh may be repeated: its reply can be lost, and hosted clients refresh from several places at once.
const repeatTime = 30 * time.Second

// A tokenServer answers for the token and revocation endpoints, whose requests the library reads.
type tokenServer struct {
	op.UnimplementedServer
	*Service
}

// VerifyClient fetches no document, so a sign-in goes on while its client's site is down. The sign-in knows its client.
func (tokenServer) VerifyClient(_ context.Context, r *op.Request[op.ClientCredentials]) (op.Client, error) {
	return &client{ID: r.Data.ClientID}, nil
}

func (s tokenServer) CodeExchange(ctx context.Context, r *op.ClientRequest[oidc.AccessTokenRequest]) (*op.Response, error) {
	return s.issue(ctx, r.Client, codePrefix, r.Data.Code, r.Data.Resource, func(_ token, g grant) (verdict, error) {
		if g.Redirect != credential.Digest(r.Data.RedirectURI) {
			return end, oidc.ErrInvalidGrant().WithDescription("redirect_uri is not that of the authorization request")
		}
		// Only who has the verifier can end a sign-in by using its code again: the code alone is in a browser's history.
		err := op.AuthorizeCodeChallenge(r.Data.CodeVerifier, &oidc.CodeChallenge{Challenge: g.Challenge, Method: oidc.CodeChallengeMethodS256})
		if g.Generation > 0 {
			return end, err
		}
		return advance, err
	})
}

func (s tokenServer) RefreshToken(ctx context.Context, r *op.ClientRequest[oidc.RefreshTokenRequest]) (*op.Response, error) {
	return s.issue(ctx, r.Client, refreshPrefix, r.Data.RefreshToken, r.Data.Resource, func(t token, g grant) (verdict, error) {
		switch {
		case t.number == g.Generation:
			return advance, nil
		case t.number == g.Generation-1 && time.Since(time.UnixMilli(g.IssuedAt)) < repeatTime:
			return repeat, nil
		}
		return end, nil // two parties hold it, and one is a thief
	})
}

// issue gives tokens for a code or a refresh token.
func (s tokenServer) issue(ctx context.Context, c op.Client, prefix, signed string, resources []string, judge func(token, grant) (verdict, error)) (*op.Response, error) {
	if err := s.checkResources(resources); err != nil {
		return nil, oidc.ErrInvalidTarget().WithDescription("%v", err)
	}
	t, ok := s.readToken(prefix, signed)
	if !ok {
		return nil, oidc.ErrInvalidGrant().WithDescription("this host did not issue it; sign in again")
	}
	switch tokens, err := s.settle(ctx, t.keyID, c.GetID(), func(g grant) (verdict, error) { return judge(t, g) }); {
	case err != nil:
		return nil, asOAuthError(err)
	case tokens == nil:
		return nil, oidc.ErrInvalidGrant().WithDescription("it has been used before, so its sign-in has been ended; sign in again")
	default:
		return op.NewResponse(tokens), nil
	}
}

// Revocation ends the whole sign-in, with either of its tokens. As RFC 7009 has it, one that is already good for nothing is no error.
func (s tokenServer) Revocation(ctx context.Context, r *op.ClientRequest[oidc.RevocationRequest]) (*op.Response, error) {
	t, ok := s.readToken(refreshPrefix, r.Data.Token)
	if !ok {
		t, ok = s.readToken(accessPrefix, r.Data.Token)
	}
	if ok {
		_, err := s.settle(ctx, t.keyID, r.Client.GetID(), func(grant) (verdict, error) { return end, nil })
		if err != nil && !fault.Is(err, fault.KeyRevoked) {
			return nil, asOAuthError(err)
		}
	}
	return op.NewResponse(struct{}{}), nil
}

// asOAuthError never calls an outage invalid_grant, for which a client would drop its tokens.
func asOAuthError(err error) error {
	if _, is := errors.AsType[*oidc.Error](err); is {
		return err
	}
	failure := fault.From(err)
	if failure.Cause != nil {
		return op.NewStatusError(oidc.ErrServerError().WithDescription("%s", failure.Detail).WithParent(failure.Cause), http.StatusServiceUnavailable)
	}
	return oidc.ErrInvalidGrant().WithDescription("%s", failure.Detail)
}
