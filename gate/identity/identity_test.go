package identity

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/mcpcore"
)

// platform is an identify route that takes 10 ms, and a roster.
type platform struct {
	asked   atomic.Int32
	answers sync.Map // key -> "STATUS BODY"; any key that starts with "good" is accepted
	roster  sync.Map
}

func (p *platform) RoundTrip(r *http.Request) (*http.Response, error) {
	p.asked.Add(1)
	key := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	said := "401 {}"
	if set, ok := p.answers.Load(key); ok {
		said = set.(string)
	} else if strings.HasPrefix(key, "good") {
		said = `200 {"id":12345678901234567890,"can":true}`
	}
	if said == "hang" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	time.Sleep(10 * time.Millisecond)
	w := httptest.NewRecorder()
	_, _ = fmt.Sscan(said, &w.Code)
	w.Body.WriteString(said[4:])
	return w.Result(), nil
}

func (p *platform) Enroll(key string, _ time.Duration) { p.roster.Store(key, true) }
func (p *platform) Enrolled(key string) bool           { _, ok := p.roster.Load(key); return ok }

func (p *platform) replica(t *testing.T) *Identifier {
	i := New("test", Route{
		URL: "http://platform.invalid/identify", Transport: p, ErrorCode: []string{"code"},
		Mapping: Mapping{
			Actor:  map[string][]string{"id": {"id"}, "team": {"team"}},
			Policy: map[string]Test{"can": {Path: []string{"can"}}, "may": {Path: []string{"may"}}},
		},
	}, p, slog.New(slog.DiscardHandler))
	t.Cleanup(func() {
		i.accepted.StopAllGoroutines()
		i.refused.StopAllGoroutines()
		i.guard.sources.StopAllGoroutines()
	})
	return i
}

func from(address, key string) Question {
	time.Sleep(time.Nanosecond) // requests never arrive at the very instant of an earlier answer
	return Question{Key: key, Address: netip.MustParseAddr(address), Arrived: time.Now(), Headers: func() mcpcore.Headers { return nil }}
}

func about(key string) Question { return from("192.0.2.1", key) }

func outcome(_ *Caller, err *mcpcore.Error) string {
	if err != nil {
		return err.Name
	}
	return "ok"
}

func TestAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &platform{}
		i := p.replica(t)
		caller, _ := i.Identify(about("good"))
		if got := fmt.Sprint(caller.Caller); got != "{map[id:12345678901234567890 team:] map[can:true may:false]}" {
			t.Errorf("caller = %s", got)
		}
		for said, want := range map[string]string{
			`401 {"code":"revoked_key"}`: "revoked_key",
			`401 no`:                     "unauthorized",
			`403 {}`:                     "unauthorized",
			`200 {"id":""}`:              "platform_api_unavailable",
			`200 <html>`:                 "platform_api_unavailable",
			`302 `:                       "platform_api_unavailable",
			`404 {}`:                     "platform_api_unavailable",
			`500 {}`:                     "platform_api_unavailable",
			`hang`:                       "platform_api_unavailable",
		} {
			p.answers.Store(said, said)
			if got := outcome(i.Identify(about(said))); got != want {
				t.Errorf("%s gave %s, want %s", said, got, want)
			}
		}
	})
}

func TestRevocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &platform{}
		reads, writes, told := p.replica(t), p.replica(t), p.replica(t)
		start := time.Now()
		for _, i := range []*Identifier{reads, writes, told} {
			_, _ = i.Identify(about("good"))
		}
		p.answers.Store("good", `401 {"code":"revoked_key"}`)

		expect := func(when, got, want string) {
			if got != want {
				t.Errorf("%s: %s, want %s", when, got, want)
			}
		}
		expect("a write", outcome(writes.Confirm(about("good"))), "revoked_key")
		expect("a read after that write", outcome(writes.Identify(about("good"))), "revoked_key")
		told.Forget("good")
		expect("a read after a 401", outcome(told.Identify(about("good"))), "revoked_key")
		expect("an early read", outcome(reads.Identify(about("good"))), "ok")
		time.Sleep(time.Until(start.Add(maxAge + time.Millisecond)))
		expect("a read after five seconds", outcome(reads.Identify(about("good"))), "revoked_key")
	})
}

func TestConcurrentReadsAskOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &platform{}
		i := p.replica(t)
		var group sync.WaitGroup
		for range 100 {
			group.Go(func() { _, _ = i.Identify(about("good")) })
		}
		group.Wait()
		if p.asked.Load() != 1 {
			t.Errorf("asked %d times", p.asked.Load())
		}
	})
}

func TestAFloodOfBadKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &platform{}
		i := p.replica(t)
		_, _ = i.Identify(about("good here"))
		_, _ = p.replica(t).Identify(about("good elsewhere"))

		var group sync.WaitGroup
		for n := range 500 { // good keys cost an address nothing
			group.Go(func() {
				if _, err := i.Identify(about(fmt.Sprint("good", n))); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		p.asked.Store(0)
		for n := range 1000 {
			group.Go(func() { _, _ = i.Identify(about(fmt.Sprint("bad", n))) })
		}
		group.Wait()
		if asked := p.asked.Load(); asked > missBurst+newKeysAtOnce {
			t.Errorf("1000 bad keys made %d questions", asked)
		}

		for _, q := range []Question{about("good here"), about("good elsewhere"), from("192.0.2.2", "good and new")} {
			if _, err := i.Confirm(q); err != nil {
				t.Errorf("%s: %v", q.Key, err)
			}
		}
		_, err := i.Identify(about("good but late"))
		if outcome(nil, err) != "rate_limited" {
			t.Fatalf("a new key from the flooding address: %v", err)
		}
		time.Sleep(err.RetryAfter)
		if _, err := i.Identify(about("good but late")); err != nil {
			t.Errorf("after the wait: %v", err)
		}
	})
}

func TestRevokedKeysDoNotShutTheirAddressOutForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(platform)
		i := p.replica(t)
		for n := range 1000 {
			key := fmt.Sprint("revoked", n)
			p.Enroll(key, time.Hour)
			if got := outcome(i.Identify(about(key))); got != "unauthorized" {
				t.Fatal(got)
			}
		}
		time.Sleep(20 * time.Second)
		if got := outcome(i.Identify(about("good"))); got != "ok" {
			t.Errorf("a new key, 20 s after the last bad one: %s", got)
		}
	})
}

func TestBearerKey(t *testing.T) {
	for header, want := range map[string]string{
		"Bearer k": "k", "bearer   k ": "k", "Bearer k, Bearer k": "k", "Bearer": "", "": "",
		"k": "unauthorized", "Basic k": "unauthorized", "Bearer k, Bearer j": "unauthorized", "Bearer “k”": "unauthorized",
	} {
		got, err := BearerKey(mcpcore.Headers{{Name: "authorization", Value: header}})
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
