package token

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"mcpgate/gate/upstream"
	"mcpgate/internal/panics"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	fetchTimeout = 10 * time.Second
	// assumedLife is that of a token whose issuer gives no expires_in.
	assumedLife = 5 * time.Minute
)

var (
	errSlow      = errors.New("the token endpoint is slow to answer")
	errNotBearer = errors.New("the token endpoint gave something other than a bearer token")
)

// fetch asks the token endpoint.
func (s *Source) fetch(subject Subject) (_ entry, err error) {
	defer panics.Catch(&err)
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	config := clientcredentials.Config{
		TokenURL: s.settings.URL, ClientID: s.settings.Client.ID, ClientSecret: s.settings.Client.Secret,
		Scopes: s.settings.Scopes, EndpointParams: s.settings.form(subject),
	}
	var issued *oauth2.Token
	err = s.style.Send(s.settings.Client, func(style oauth2.AuthStyle) (err error) {
		config.AuthStyle = style
		client := *s.http
		client.Transport = lenientTransport{s.http.Transport, s.settings.Client, style}
		issued, err = config.Token(context.WithValue(ctx, oauth2.HTTPClient, &client))
		return err
	})
	if err != nil {
		return entry{}, err
	}
	// Providers have many words for a bearer token, so only the two standard others are refused.
	if kind := strings.ToLower(issued.TokenType); kind == "n_a" || kind == "dpop" || !httpguts.ValidHeaderFieldValue(issued.AccessToken) {
		return entry{}, errNotBearer
	}
	s.metrics.issued.Inc()

	expires := expiryOf(issued)
	life := time.Until(expires)
	// The last moments are left for the request's way to the upstream.
	e := entry{token: issued.AccessToken, renewAt: expires.Add(-min(life/4, 5*time.Minute)), goodUntil: expires.Add(-min(life/10, 30*time.Second))}
	if !subject.Expires.IsZero() && subject.Expires.Before(e.goodUntil) {
		e.goodUntil = subject.Expires
	}
	return e, nil
}

// form has what a request needs beside the client's credentials and the scopes.
func (s Settings) form(subject Subject) url.Values {
	const accessToken = "urn:ietf:params:oauth:token-type:access_token"
	form := url.Values{}
	switch s.Grant {
	case Exchange:
		form.Set("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
		form.Set("subject_token", subject.Token)
		form.Set("subject_token_type", accessToken)
		form.Set("requested_token_type", accessToken)
	case OnBehalfOf:
		form.Set("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
		form.Set("assertion", subject.Token)
		form.Set("requested_token_use", "on_behalf_of")
	case ClientCredentials: // the library's own
	}
	if s.Audience != "" {
		form.Set("audience", s.Audience)
	}
	if s.Resource != "" {
		form.Set("resource", s.Resource)
	}
	return form
}

// expiryOf goes by expires_in. Without that, a token that is a JWT can still shorten the guess.
func expiryOf(issued *oauth2.Token) time.Time {
	if !issued.Expiry.IsZero() {
		return issued.Expiry
	}
	guess := time.Now().Add(assumedLife)
	if parts := strings.Split(issued.AccessToken, "."); len(parts) == 3 {
		var claims jwt.Claims
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1]) // anything else is not JSON either
		if json.Unmarshal(payload, &claims) == nil && claims.Expiry != nil && claims.Expiry.Time().Before(guess) {
			return claims.Expiry.Time()
		}
	}
	return guess
}

var errorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

// explain counts and logs a failed fetch, and says whose fault it is. It is never a 401,
// which would make a client discard a token that the gateway has accepted.
func (s *Source) explain(err error, subject Subject) *mcpcore.Error {
	cause := s.causeOf(err, subject)
	switch refusal := refusalIn(err); {
	case refusal == nil && !errors.Is(err, errNotBearer):
		s.metrics.failed.Inc()
		s.failureLogs.Do(func() { s.log.Warn("the token endpoint is not answering; check it and oauth.tokenUrl", "error", cause) })
		return errOutage(cause)
	case refusal == nil || !s.PerCaller() || refusesClient(err):
		s.metrics.misconfigured.Inc()
		s.failureLogs.Do(func() {
			s.log.Error("the token endpoint refuses the gateway; check the source's oauth settings", "error", cause)
		})
		return mcpcore.UpstreamUnavailable.Errorf("the gateway's own credentials get it no token for the upstream, which its operator must mend").CausedBy(cause)
	default:
		s.metrics.refused.Inc()
		s.refusalLogs.Do(func() { s.log.Warn("the token endpoint refused to exchange a caller's token", "error", cause) })
		detail := "the identity provider refused to exchange your token for one that the upstream takes"
		if errorCode.MatchString(refusal.ErrorCode) {
			detail += " (" + refusal.ErrorCode + ")"
		}
		return mcpcore.Forbidden.Errorf("%s", detail).CausedBy(cause)
	}
}

func errOutage(cause error) *mcpcore.Error {
	return mcpcore.UpstreamUnavailable.Errorf("the gateway has no token for the upstream, because the identity provider is not answering").CausedBy(cause).After(failurePause)
}

// causeOf is err for the log. The library's own text may quote the URL and a whole response.
func (s *Source) causeOf(err error, subject Subject) error {
	text := err.Error()
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		text = fmt.Sprintf("status %d %s %s", answer.Response.StatusCode, answer.ErrorCode, answer.ErrorDescription)
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		text = failure.Err.Error()
	}
	sent := upstream.Request{Secrets: append(s.settings.Client.Secrets(), subject.Token)}
	return fmt.Errorf("token endpoint: %.300s", printable.Line(sent.Scrub(text)))
}
