package fetch

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func echoLogin(w http.ResponseWriter, r *http.Request) {
	if status, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
		w.WriteHeader(status)
	}
	fmt.Fprint(w, r.Header.Get("Authorization"))
}

func answer(t *testing.T, c *Client, target string) string {
	body, err := c.Document(t.Context(), target, "*/*", 1000)
	if err != nil {
		return err.Error()
	}
	return string(body.Body)
}

func forRegistry(t *testing.T, c *Client, rawURL string) *Client {
	client, base, err := c.ForRegistry(rawURL)
	if err != nil || base.User != nil {
		t.Fatalf("got %v, %v", base, err)
	}
	return client
}

func TestALoginGoesOnlyToItsRegistry(t *testing.T) {
	own, other := newHost(t, echoLogin), newHost(t, echoLogin)
	token := "Bearer first"
	general := own.client(t, "127.0.0.1").With(Settings{Logins: func(*url.URL) []Login {
		return []Login{{Prefix: strings.TrimPrefix(own.url, "https://"), Authorization: token}}
	}})
	registry := forRegistry(t, general, own.url)
	for target, want := range map[string]string{
		own.url + "/a":               token,
		own.url + "?to=/a":           token,
		other.url:                    "",
		own.url + "?to=" + other.url: "",
		other.url + "?to=" + own.url: "",
		own.url + "?to=" + other.url + "?to=" + own.url: "",
		strings.Replace(own.url, "https:", "http:", 1):  "the URL does not start with https://",
	} {
		if got := answer(t, registry, target); got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
	if got := answer(t, general, own.url) + answer(t, registry.Anonymous(), own.url); got != "" {
		t.Errorf("a stranger's request had %q", got)
	}
	token = "Bearer renewed"
	if got := answer(t, registry, own.url); got != token {
		t.Errorf("after a renewal: got %q", got)
	}
	inURL := forRegistry(t, general, strings.Replace(own.url, "//", "//me:p%40ss@", 1))
	if got := answer(t, inURL, own.url+"/a"); got != Basic("me", "p@ss") {
		t.Errorf("with a login in the URL: got %q", got)
	}
}

func TestARefusalSaysWhatToSetAndTellsStrangersNothing(t *testing.T) {
	h := newHost(t, echoLogin)
	general := h.client(t, "127.0.0.1").With(Settings{HowToLogIn: "set it"})
	withLogin := forRegistry(t, general, strings.Replace(h.url, "//", "//token@", 1))
	testkit.Contains(t, answer(t, forRegistry(t, general, h.url), h.url+"/401"), "401", "no login: set it")
	testkit.Contains(t, answer(t, withLogin, h.url+"/403"), "403", "may have expired", "set it")
	for _, stranger := range []*Client{withLogin.Anonymous(), general.Anonymous()} {
		for _, status := range []string{"/401", "/403", "/404"} {
			if _, err := stranger.Download(t.Context(), h.url+status, t.TempDir()); !errors.Is(err, ErrConcealed) {
				t.Errorf("%s: got %v", status, err)
			}
		}
	}
}

func TestWhichProxyIsUsed(t *testing.T) {
	const registry = "https://registry.invalid/"
	proxy := fake.NewProxy(t, "registry.invalid", http.HandlerFunc(hello))
	wrong, closed := strings.Replace(proxy.URL, fake.ProxyPassword, "wrong-s3cret", 1), testkit.FreeAddress()
	for _, test := range []struct{ flag, installer, environment, want string }{
		{"", "", proxy.URL, "hello"},
		{"", proxy.URL, closed, "hello"},
		{proxy.URL, closed, closed, "hello"},
		{"", "socks5://" + closed, proxy.URL, "hello"},
		{wrong, "", "", "407; give its login"},
		{closed, "", "", "the proxy could not be reached"},
	} {
		t.Setenv("HTTPS_PROXY", test.environment)
		c, err := New(Options{Proxy: test.flag})
		if err != nil {
			t.Fatal(err)
		}
		c = forRegistry(t, c.With(Settings{Proxy: test.installer, CAFiles: []string{"", proxy.CAFile}}), registry)
		if got := answer(t, c, registry); !strings.Contains(got, test.want) || strings.Contains(got, "s3cret") {
			t.Errorf("%+v: got %s", test, got)
		}
	}
	if _, err := New(Options{Proxy: "ftp://me:s3cret@proxy.invalid"}); err == nil || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v", err)
	}
}
