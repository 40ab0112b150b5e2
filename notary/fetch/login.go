package fetch

import (
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// A Login is what a registry's requests carry.
type Login struct {
	// Prefix is a host, with its port unless that is the scheme's own, and perhaps a path: npm.example.com/team/.
	Prefix        string
	Authorization string
	// Problem says why there is no Authorization, such as a variable that is not set.
	Problem string
}

// Basic returns the Authorization for a user name and password.
func Basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// BasicLogin returns a login for every path of a server.
func BasicLogin(server *url.URL, user, password string) Login {
	return Login{Prefix: hostOf(server), Authorization: Basic(user, password)}
}

// ErrConcealed stands for the statuses 401, 403 and 404 where their difference would
// tell a stranger which private names exist. It also matches the [StatusError] 404.
var ErrConcealed error = concealed{}

type concealed struct{}

func (concealed) Error() string {
	return "it does not exist, or needs a login that the notary does not use for this check (see its logins-for flag)"
}

func (concealed) Unwrap() error { return StatusError(http.StatusNotFound) }

// Anonymous returns a Client for strangers. It sends no login, and answers [ErrConcealed] where it has one.
func (c *Client) Anonymous() *Client {
	anonymous := *c
	anonymous.anonymous = true
	anonymous.options.Log = slog.New(slog.DiscardHandler) // c reports the same settings
	return &anonymous
}

// loginFor follows npm: the login with the longest prefix of u or, for another path on the registry's host, the registry's.
func (c *Client) loginFor(u *url.URL) Login {
	if c.registry == nil {
		return Login{}
	}
	logins := c.urlLogin
	if c.settings.Logins != nil {
		logins = slices.Concat(logins, c.settings.Logins(c.registry))
	}
	login := longestPrefix(logins, u)
	if login.Prefix == "" && c.atRegistry(u) {
		return longestPrefix(logins, c.registry)
	}
	return login
}

// longestPrefix compares whole segments. Of equal prefixes, the first wins.
func longestPrefix(logins []Login, u *url.URL) (best Login) {
	target := hostOf(u) + path.Clean("/"+u.EscapedPath()) + "/"
	for _, login := range logins {
		if strings.HasPrefix(target, strings.TrimSuffix(login.Prefix, "/")+"/") && len(login.Prefix) > len(best.Prefix) {
			best = login
		}
	}
	return best
}

// hostOf spells a URL's host as a [Login] does.
func hostOf(u *url.URL) string {
	if u.Scheme == "https" {
		return strings.TrimSuffix(strings.ToLower(u.Host), ":443")
	}
	return strings.ToLower(u.Host)
}

// explainStatus says what to set if a login was lacking or refused.
func (c *Client) explainStatus(response *http.Response, login Login) error {
	status := StatusError(response.StatusCode)
	refused := status == http.StatusUnauthorized || status == http.StatusForbidden
	// An allowed host may be a registry that a stranger could not ask directly.
	mayBePrivate := login.Prefix != "" || c.registry == nil && len(c.options.Allow) > 0
	switch {
	case c.anonymous && mayBePrivate && (refused || status == http.StatusNotFound):
		return ErrConcealed
	case !refused || c.registry == nil:
		return status
	case login.Problem != "":
		return fmt.Errorf("%w, and %s", status, login.Problem)
	case response.Request.Header.Get("Authorization") != "":
		return fmt.Errorf("%w to the login, which may have expired or may not cover this package: %s", status, c.settings.HowToLogIn)
	}
	return fmt.Errorf("%w, and was sent no login: %s", status, c.settings.HowToLogIn)
}
