package identity

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/internal/testkit/fake"
	"mcpgate/mcpcore"
)

// A platform is an identify route that takes 10 ms, and a [KeyStore].
type platform struct {
	*fake.Upstream
	inUse sync.Map
}

// newPlatform accepts any key that starts with "good".
func newPlatform() *platform {
	p := &platform{Upstream: fake.NewInMemoryUpstream(10 * time.Millisecond)}
	p.IdentifyUnknown(func(w http.ResponseWriter, r *http.Request) {
		respond := fake.JSON(http.StatusUnauthorized, `{}`)
		if strings.HasPrefix(fake.BearerKey(r), "good") {
			respond = fake.JSON(http.StatusOK, `{"id":12345678901234567890,"can":true}`)
		}
		respond(w, r)
	})
	return p
}

func (p *platform) MarkInUse(_ context.Context, key, id string, replace bool) (string, error) {
	if replace {
		p.inUse.Delete(key)
	}
	first, _ := p.inUse.LoadOrStore(key, id)
	return first.(string), nil
}

func (p *platform) InUse(_ context.Context, key string) bool {
	_, ok := p.inUse.Load(key)
	return ok
}

func (p *platform) replica(t *testing.T) *Identifier {
	return p.replicaWith(t, slog.New(slog.DiscardHandler), func(*Route) {})
}

func (p *platform) replicaWith(t *testing.T, log *slog.Logger, change func(*Route)) *Identifier {
	route := Route{
		URL: "http://platform.invalid" + fake.IdentifyPath, ErrorCode: []string{"error", "code"}, ForwardKey: true,
		Mapping: Mapping{
			Actor:  map[string][]string{"id": {"id"}, "team": {"team"}},
			Policy: map[string]Test{"can": {Path: []string{"can"}}, "may": {Path: []string{"may"}}},
		},
	}
	change(&route)
	i := NewIdentifier(route, p, p, NewMetrics(nil).Endpoint("test"), log)
	t.Cleanup(func() {
		i.accepted.StopAllGoroutines()
		i.refused.StopAllGoroutines()
		i.throttles.byNetwork.StopAllGoroutines()
	})
	return i
}

func from(address, key string) Request {
	time.Sleep(time.Nanosecond) // a request never arrives at the very instant of an earlier lookup
	return Request{Credential: key, Address: netip.MustParseAddr(address), Arrived: time.Now(), TraceHeaders: func() mcpcore.Headers { return nil }}
}

func about(key string) Request { return from("192.0.2.1", key) }

func fresh(r Request) Request {
	r.Fresh = true
	return r
}

func outcome(_ *Caller, err *mcpcore.Error) string {
	if err != nil {
		return err.Name
	}
	return "ok"
}

func TestIdentifyResponses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		i := p.replica(t)
		caller, _ := i.Authenticate(t.Context(), about("good"))
		if got := fmt.Sprint(caller.Actor, caller.Policy); got != "map[id:12345678901234567890 team:] map[can:true may:false]" {
			t.Errorf("caller = %s", got)
		}
		const outage = "platform_api_unavailable"
		for name, tc := range map[string]struct {
			respond http.HandlerFunc
			want    string
		}{
			"revoked":    {fake.JSON(401, `{"error":{"code":"revoked_key"}}`), "revoked_key"},
			"a bare 401": {fake.JSON(401, `no`), "unauthorized"},
			"a 403":      {fake.JSON(403, `{}`), "unauthorized"},
			"no id":      {fake.JSON(200, `{"id":""}`), outage},
			"a web page": {fake.JSON(200, `<html>`), outage},
			"a redirect": {fake.JSON(302, ``), outage},
			"a 404":      {fake.JSON(404, `{}`), outage},
			"a 500":      {fake.JSON(500, `{}`), outage},
			"silence":    {fake.Hang, outage},
		} {
			p.Identify(name, tc.respond)
			if got := outcome(i.Authenticate(t.Context(), about(name))); got != tc.want {
				t.Errorf("%s gave %s, want %s", name, got, tc.want)
			}
		}
	})
}

func TestAQuotedOutageIsNoRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		plain, quoting := p.replica(t), p.replica(t)
		quoting.route.(*Route).QuoteRefusals = true
		p.Identify("key-1234", fake.JSON(503, `{"error":"storage","detail":"the database is down"}`))
		if got := outcome(plain.Authenticate(t.Context(), about("key-1234"))); got != "platform_api_unavailable" {
			t.Errorf("without quoteRefusals: %s", got)
		}
		if _, err := quoting.Authenticate(t.Context(), about("key-1234")); err.Name != "storage" || err.Status != 503 || err.Detail != "the database is down" {
			t.Errorf("with quoteRefusals: %+v", *err)
		}
		p.Identify("key-1234", fake.JSON(200, `{"id":1}`))
		if got := outcome(quoting.Authenticate(t.Context(), about("key-1234"))); got != "ok" {
			t.Errorf("right after the outage: %s", got)
		}
	})
}

func TestOnlyTheKeysOwnUpstreamGetsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newPlatform().replica(t)
		borrowed, _ := SameAs{i}.Authenticate(t.Context(), about("good"))
		own, _ := i.Authenticate(t.Context(), about("good"))
		if known := (SameAs{i}).Known(about("good")); known.UpstreamToken != "" || i.Known(about("good")) != own {
			t.Errorf("the known caller of sameAs is %+v", known)
		}
		if own.UpstreamToken != "good" || borrowed.UpstreamToken != "" || borrowed.SealingSecret != "good" || borrowed.ID != own.ID {
			t.Errorf("the endpoint's own caller is %+v, and that of sameAs %+v", own, borrowed)
		}
	})
}

func TestRevocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		reads, writes, told := p.replica(t), p.replica(t), p.replica(t)
		start := time.Now()
		for _, i := range []*Identifier{reads, writes, told} {
			_, _ = i.Authenticate(t.Context(), about("good"))
		}
		p.Revoke("good")

		expect := func(when, got, want string) {
			if got != want {
				t.Errorf("%s: %s, want %s", when, got, want)
			}
		}
		expect("a write", outcome(writes.Authenticate(t.Context(), fresh(about("good")))), "revoked_key")
		expect("a read after that write", outcome(writes.Authenticate(t.Context(), about("good"))), "revoked_key")
		told.Forget("good")
		expect("a read after a 401", outcome(told.Authenticate(t.Context(), about("good"))), "revoked_key")
		expect("an early read", outcome(reads.Authenticate(t.Context(), about("good"))), "ok")
		time.Sleep(time.Until(start.Add(maxAge + time.Millisecond)))
		expect("a read after five seconds", outcome(reads.Authenticate(t.Context(), about("good"))), "revoked_key")
	})
}

func TestADelegatedKeyIsNeverServedFromTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		i := p.replicaWith(t, slog.New(slog.DiscardHandler), func(r *Route) { r.DelegatedKey = []string{"key"} })
		for name, body := range map[string]string{"": `{"id":"a","key":null}`, "1": `{"id":"a","key":1}`, "b": `{"id":"a","key":"b"}`} {
			p.IdentifyUnknown(fake.JSON(http.StatusOK, body))
			if caller, _ := i.Authenticate(t.Context(), about("key"+name)); caller.ID != `actor "" a` || caller.DelegatedKey != name {
				t.Errorf("%s gave %+v", body, caller)
			}
			p.IdentifyUnknown(fake.JSON(http.StatusUnauthorized, `{}`))
			if _, err := i.Authenticate(t.Context(), about("key"+name)); (err == nil) != (name == "") {
				t.Errorf("once revoked, the key of %s reads with %v", body, err)
			}
		}
	})
}

func TestConcurrentReadsShareOneLookup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		i := p.replica(t)
		var group sync.WaitGroup
		for range 100 {
			group.Go(func() { _, _ = i.Authenticate(t.Context(), about("good")) })
		}
		group.Wait()
		if lookups := len(p.TakeIdentifies()); lookups != 1 {
			t.Errorf("the key was looked up %d times", lookups)
		}
	})
}

func TestAFloodOfBadKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		i := p.replica(t)
		_, _ = i.Authenticate(t.Context(), about("good here"))
		_, _ = p.replica(t).Authenticate(t.Context(), about("good elsewhere"))

		var group sync.WaitGroup
		for n := range 500 { // good keys cost an address nothing
			group.Go(func() {
				if _, err := i.Authenticate(t.Context(), about(fmt.Sprint("good", n))); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		p.TakeIdentifies()
		for n := range 1000 {
			group.Go(func() { _, _ = i.Authenticate(t.Context(), about(fmt.Sprint("bad", n))) })
		}
		group.Wait()
		if lookups := len(p.TakeIdentifies()); lookups > badKeyBurst+newKeysAtOnce {
			t.Errorf("1000 bad keys made %d lookups", lookups)
		}

		for _, q := range []Request{about("good here"), about("good elsewhere"), from("192.0.2.2", "good and new")} {
			if _, err := i.Authenticate(t.Context(), fresh(q)); err != nil {
				t.Errorf("%s: %v", q.Credential, err)
			}
		}
		_, err := i.Authenticate(t.Context(), about("good but late"))
		if outcome(nil, err) != "rate_limited" {
			t.Fatalf("a new key from the flooding address: %v", err)
		}
		time.Sleep(err.RetryAfter)
		if _, err := i.Authenticate(t.Context(), about("good but late")); err != nil {
			t.Errorf("after the wait: %v", err)
		}
	})
}

func TestRevokedKeysDoNotShutTheirAddressOutForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlatform()
		i := p.replica(t)
		for n := range 1000 {
			key := fmt.Sprint("revoked", n)
			p.inUse.Store(key, "someone")
			if got := outcome(i.Authenticate(t.Context(), about(key))); got != "unauthorized" {
				t.Fatal(got)
			}
		}
		time.Sleep(20 * time.Second)
		if got := outcome(i.Authenticate(t.Context(), about("good"))); got != "ok" {
			t.Errorf("a new key, 20 s after the last bad one: %s", got)
		}
	})
}

func TestBearerKey(t *testing.T) {
	for header, want := range map[string]string{
		"Bearer k": "k", "bearer   k ": "k", "Bearer k, Bearer k": "k", "Bearer": "", "": "",
		"k": "unauthorized", "Basic k": "unauthorized", "Bearer k, Bearer j": "unauthorized", "Bearer “k”": "unauthorized",
	} {
		got, err := bearer{}.Credential(mcpcore.Headers{{Name: "authorization", Value: header}}, "")
		if err != nil {
			got = err.Name
		}
		if got != want {
			t.Errorf("%q gave %q, want %q", header, got, want)
		}
	}
}

func TestNetwork(t *testing.T) {
	for address, want := range map[string]string{"192.0.2.1": "192.0.2.1", "::ffff:192.0.2.1": "192.0.2.1", "2001:db8:0:1:2::3": "2001:db8:0:1::/64"} {
		if got := Network(netip.MustParseAddr(address)); got != want {
			t.Errorf("Network(%s) = %s", address, got)
		}
	}
}

func TestAKeyKeepsItsIDUnlessItChangesHands(t *testing.T) {
	p := newPlatform()
	var made atomic.Int64
	p.Identify("jupyter", func(w http.ResponseWriter, r *http.Request) {
		fake.JSON(http.StatusOK, fmt.Sprintf(`{"id":%d}`, made.Add(1)))(w, r)
	})
	idOf := func(replica *Identifier, key string) string {
		caller, err := replica.Authenticate(t.Context(), fresh(about(key)))
		if err != nil {
			t.Fatal(err)
		}
		return caller.ID
	}
	a, b := p.replica(t), p.replica(t)
	first := idOf(a, "jupyter")
	for _, replica := range []*Identifier{a, b, a, b} {
		if id := idOf(replica, "jupyter"); id != first {
			t.Errorf("the key had the ID %s, and then %s", first, id)
		}
	}

	p.Identify("handed on", fake.JSON(http.StatusOK, `{"id":"alice"}`))
	p.Identify("bob's own", fake.JSON(http.StatusOK, `{"id":"bob"}`))
	idOf(a, "handed on")
	p.Identify("handed on", fake.JSON(http.StatusOK, `{"id":"bob"}`))
	for _, replica := range []*Identifier{a, b} {
		if got, want := idOf(replica, "handed on"), idOf(replica, "bob's own"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
