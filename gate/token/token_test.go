package token

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

const (
	secret = "hunter2+/:secret"
	outage = "platform_api_unavailable"
)

// A provider is a token endpoint that takes 10 ms, and a source of its tokens.
type provider struct {
	*fake.Upstream
	t        *testing.T
	source   *Source
	log      bytes.Buffer
	issued   atomic.Int64
	registry *prometheus.Registry
}

func newProvider(t *testing.T, grant Grant) *provider {
	p := &provider{Upstream: fake.NewInMemoryUpstream(10 * time.Millisecond), t: t, registry: prometheus.NewRegistry()}
	settings := Settings{Grant: grant, URL: "https://id.example/token?key=hunter2", Client: Client{"gateway", secret}, Scopes: []string{"a", "b"}, Audience: "shop"}
	p.source = NewSource(settings, p, NewMetrics(p.registry).Source("e", "s"), slog.New(slog.NewTextHandler(&p.log, nil)))
	t.Cleanup(func() { p.source.cache.StopAllGoroutines() })
	p.Respond(t, p.issue(`,"expires_in":100`))
	return p
}

// issue gives the tokens t1, t2 and so on.
func (p *provider) issue(members string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fake.JSON(http.StatusOK, fmt.Sprintf(`{"access_token":"t%d","token_type":"bearer"%s}`, p.issued.Add(1), members))(w, r)
	}
}

// expect checks a request's token, or the name of its error.
func (p *provider) expect(when string, subject Subject, want string) (answered func(int)) {
	p.t.Helper()
	var r upstream.Request
	answered, err := p.source.Authorize(p.t.Context(), &r, subject)
	got := strings.TrimPrefix(r.Headers.Get("authorization"), "Bearer ")
	if err != nil {
		got = err.Name
	}
	if got != want {
		p.t.Errorf("%s: %q, want %q", when, got, want)
	}
	return answered
}

func TestATokenIsRenewedOnceAndEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(t, ClientCredentials)
		crowd := func(when, want string) {
			var callers sync.WaitGroup
			for i := range 20 {
				callers.Go(func() { p.expect(when, Subject{Token: fmt.Sprint(i)}, want) })
			}
			callers.Wait()
			time.Sleep(time.Second)
			if form := p.One(t).Body; form != "audience=shop&grant_type=client_credentials&scope=a+b" {
				t.Errorf("%s: the form is %s", when, form)
			}
		}
		crowd("at first", "t1")
		time.Sleep(80 * time.Second)
		crowd("nobody waits for a renewal", "t1")
		p.expect("renewed", Subject{}, "t2")

		p.Respond(t, fake.JSON(http.StatusServiceUnavailable, ""))
		time.Sleep(80 * time.Second)
		crowd("an outage begins", "t2")
		time.Sleep(10 * time.Second)
		crowd("the token is about to expire", outage)
		p.Respond(t, p.issue(""))
		p.expect("the outage is over", Subject{}, "t3")
	})
}

func TestAPanicOverATokenIsAnOutage(t *testing.T) {
	p := newProvider(t, ClientCredentials)
	p.Respond(t, func(http.ResponseWriter, *http.Request) { panic("a bug") })
	p.expect("a fetch that panics", Subject{}, outage)
	testkit.Contains(t, p.log.String(), "panic: a bug")
}

func TestOnlyTheRejectedTokenIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(t, ClientCredentials)
		p.expect("at first", Subject{}, "t1")(http.StatusForbidden)
		answered := p.expect("after a 403", Subject{}, "t1")
		answered(http.StatusUnauthorized)
		p.expect("after a 401", Subject{}, "t2")
		answered(http.StatusUnauthorized)
		p.expect("after a late 401", Subject{}, "t2")
	})
}

func TestLifetimes(t *testing.T) {
	for members, life := range map[string]time.Duration{`,"expires_in":"3600"`: time.Hour, `,"expires_in":10`: 10 * time.Second, `,"expires_in":null`: assumedLife, "": assumedLife} {
		synctest.Test(t, func(t *testing.T) {
			p := newProvider(t, ClientCredentials)
			p.Respond(t, p.issue(members))
			p.expect(members, Subject{}, "t1")
			time.Sleep(life * 7 / 10)
			p.expect(members, Subject{}, "t1")
			time.Sleep(life * 3 / 10)
			p.One(t)
			p.expect(members, Subject{}, "t2")
		})
	}
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(t, ClientCredentials)
		jwt := "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Unix()+60)) + ".x"
		p.Respond(t, fake.JSON(http.StatusOK, `{"access_token":"`+jwt+`"}`))
		p.expect("a JWT", Subject{}, jwt)
		p.Respond(t, p.issue(""))
		time.Sleep(time.Minute)
		p.expect("after its exp", Subject{}, "t1")
	})
}

func TestEachCallersTokenIsExchanged(t *testing.T) {
	for grant, field := range map[Grant]string{Exchange: "subject_token", OnBehalfOf: "assertion"} {
		synctest.Test(t, func(t *testing.T) {
			p := newProvider(t, grant)
			ada, bob := Subject{"ada", time.Now().Add(20 * time.Second)}, Subject{Token: "bob"}
			p.expect("nobody", Subject{}, "")
			p.expect("ada", ada, "t1")
			if form, _ := url.ParseQuery(p.One(t).Body); form.Get(field) != "ada" || !strings.HasPrefix(form.Get("grant_type"), "urn:") {
				t.Errorf("%s sent %v", grant, form)
			}
			p.expect("bob", bob, "t2")
			p.expect("ada again", ada, "t1")

			p.Respond(t, fake.JSON(http.StatusBadRequest, `{"error":"invalid_grant"}`))
			time.Sleep(20 * time.Second)
			p.expect("after the end of ada's own token", ada, "forbidden")
			time.Sleep(60 * time.Second)
			p.expect("while bob's is renewed", bob, "t2")
			time.Sleep(100 * time.Millisecond)
			p.expect("once that was refused", bob, "forbidden")
		})
	}
}

func TestWhoIsBlamed(t *testing.T) {
	const callersToken = "hunter2-of-the-caller"
	refusal := func(status int, code string) http.HandlerFunc {
		return fake.JSON(status, fmt.Sprintf(`{"error":%q,"error_description":"no %s or %s"}`, code, secret, callersToken))
	}
	// only takes the client's secret in one place.
	only := func(inForm bool, then http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); inForm && r.PostFormValue("client_secret") == secret || !inForm && password == url.QueryEscape(secret) {
				then(w, r)
			} else {
				refusal(401, "invalid_client")(w, r)
			}
		}
	}
	good := fake.JSON(200, `{"access_token":"t"}`)
	for name, c := range map[string]struct {
		respond            http.HandlerFunc
		want, result, logs string
	}{
		"Basic":              {only(false, good), "t", "issued", ""},
		"the form":           {only(true, good), "t", "issued", ""},
		"refused with Basic": {only(false, refusal(400, "invalid_request")), "forbidden", "refused", "invalid_request"},
		"refused in a form":  {only(true, refusal(400, "invalid_grant")), "forbidden", "refused", "invalid_grant"},
		"a wrong secret":     {refusal(400, "invalid_client"), outage, "misconfigured", "invalid_client"},
		"Auth0's word":       {refusal(401, "access_denied"), outage, "misconfigured", "status 401"},
		"a wrong path":       {fake.Body(404, "text/html", callersToken), outage, "misconfigured", "status 404"},
		"a redirect":         {http.RedirectHandler("https://id.example/elsewhere", http.StatusTemporaryRedirect).ServeHTTP, outage, "misconfigured", "status 307"},
		"not a bearer token": {fake.JSON(200, `{"access_token":"hunter2","token_type":"N_A"}`), outage, "misconfigured", "bearer"},
		"down":               {refusal(503, ""), outage, "failed", "status 503"},
		"busy":               {refusal(429, "slow_down"), outage, "failed", "status 429"},
		"a web page":         {fake.Body(200, "text/html", "<p>"+secret), outage, "failed", "not answering"},
	} {
		p := newProvider(t, Exchange)
		p.Respond(t, c.respond)
		p.expect(name, Subject{Token: callersToken}, c.want)
		families, _ := p.registry.Gather()
		for _, series := range families[0].GetMetric() {
			if result := series.GetLabel()[1].GetValue(); (series.GetCounter().GetValue() == 1) != (result == c.result) {
				t.Errorf("%s: counted %v, want only one as %s", name, series, c.result)
			}
		}
		if strings.Contains(p.log.String(), "hunter2") {
			t.Errorf("%s: logged %s", name, &p.log)
		}
		testkit.Contains(t, p.log.String(), c.logs)
	}
}

func TestAnEndpointThatDecodesNoSecretAndGivesAFraction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(t, ClientCredentials)
		p.Respond(t, func(w http.ResponseWriter, r *http.Request) {
			respond := fake.JSON(http.StatusUnauthorized, `{"error":"invalid_client"}`)
			if _, password, _ := r.BasicAuth(); password == secret {
				respond = p.issue(`,"expires_in":3599.5`)
			}
			respond(w, r)
		})
		p.expect("at first", Subject{}, "t1")
		time.Sleep(30 * time.Minute)
		p.expect("within its life", Subject{}, "t1")
	})
}
