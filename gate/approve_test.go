package gate_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/redis/go-redis/v9"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/catalog/lockfile"
	"mcpgate/gate"
	"mcpgate/gate/approval"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/identity"
	"mcpgate/gate/identity/keyfile"
	"mcpgate/gate/source"
	"mcpgate/gate/store"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

const approvedTools = `
tools:
- {name: shop.buy, route: POST /orders, input: {type: object, properties: {thing: {type: integer}}}}
- {name: shop.rare, route: POST /rare, quotas: [{per: actor, rate: 1/h}]}
- {name: shop.search, route: GET /things}
- {name: shop.join, route: POST /members, public: true}
- {name: shop.ping, answer: '1'}
`

// An approvingShop is a shop whose every tool needs the approval of anyone but the guest.
// Identify knows alice, bob and guest. A file has the keys of carol, and of a second Alice.
type approvingShop struct {
	shop
	service *approval.Service
	mount   *gate.Mount
}

func newApprovingShop(t *testing.T, redisAddress, catalogSettings string) approvingShop {
	t.Helper()
	endpoint, _ := gatetest.Endpoints(t, redisAddress, gatetest.HighLimits())
	file, err := catalogfile.Load("shop.yaml", []byte("name: shop\n"+catalogSettings+strings.ReplaceAll(approvedTools, "- {", "- {description: A tool., ")))
	if err != nil {
		t.Fatal(err)
	}
	by, _ := catalog.NewCondition(`actor.id != "guest"`)
	for _, tool := range file.Tools {
		tool.Approvers = []*catalog.Condition{by}
	}
	api := endpoint.Sources[0].Source.(*source.REST)
	api.Fixed, api.HonorsIdempotencyKey = source.NewFixed(file.Catalog), file.Deduplicates
	endpoint.Approval = &approval.Service{
		Settings: approval.Settings{Expires: time.Hour, MaxPending: 3},
		Endpoint: "shop", Path: "/mcp", Store: endpoint.Store.(*store.Namespace), Identify: endpoint.Auth,
		KeyFiles: []*identity.Keys{keysOf(t, "carol", "Alice")},
	}
	g := gate.New(gate.Options{Log: slog.New(slog.DiscardHandler)})
	t.Cleanup(g.Abort)
	g.Serve(endpoint)
	return approvingShop{shop{t, g}, endpoint.Approval, endpoint.Sources[0]}
}

// keysOf gives each name the key NAME_key.
func keysOf(t *testing.T, names ...string) *identity.Keys {
	t.Helper()
	file := []byte("version: 1\nkeys:\n")
	for _, name := range names {
		file = fmt.Appendf(file, "- {name: %s, hash: %q}\n", name, keyfile.HashOf(name+"_key"))
	}
	keys, err := identity.ParseKeys("approvers.yaml", file)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func header(name, value string) mcpcore.Header { return mcpcore.Header{Name: name, Value: value} }

var approvalPath = regexp.MustCompile(`/mcp/approvals/\w+`)

// ask has alice call a tool, and returns the path of the request for approval.
func (s approvingShop) ask(tool, arguments string) string {
	s.t.Helper()
	return string(approvalPath.Find(s.expect("alice", tool, arguments, "approval_required").reply.Body))
}

func (s approvingShop) api(key, method, path, body string, want int) string {
	s.t.Helper()
	reply := begin(s.t, s.gate).send(s.t.Context(), gatetest.NewRequest(method, path, bearer(key)), body).reply
	if reply.Status != want {
		s.t.Fatalf("%s, %s %s: %d %s; want %d", key, method, body, reply.Status, reply.Body, want)
	}
	return string(reply.Body)
}

func (s approvingShop) approve(tool, arguments string) {
	s.t.Helper()
	s.api("carol_key", "POST", s.ask(tool, arguments), `{"decision":"approve"}`, http.StatusOK)
}

// run expects a call of alice's to be forwarded, and answers it.
func (s approvingShop) run(tool, arguments string, response gate.Response) {
	s.t.Helper()
	response.Headers.Add("content-type", "application/json")
	s.expect("alice", tool, arguments, "forwarded").respond(s.t.Context(), response, `{}`)
}

// setBuy replaces the catalog with one whose shop.buy has these fields.
func (s approvingShop) setBuy(fields string) {
	s.t.Helper()
	file, err := catalogfile.Load("shop.yaml", []byte("{name: shop, tools: [{name: shop.buy, input: {type: object, properties: {thing: {type: integer}}}, "+fields+"}]}"))
	if err != nil {
		s.t.Fatal(err)
	}
	by, _ := catalog.NewCondition(`actor.id != "guest"`)
	file.Tools[0].Approvers = []*catalog.Condition{by}
	s.mount.Source.(*source.REST).Fixed = source.NewFixed(file.Catalog)
}

// setApprover leaves in the file only the holder of carol_key, with these fields.
func (s approvingShop) setApprover(fields, uid string) {
	s.t.Helper()
	keys, err := identity.ParseKeys("approvers.yaml", fmt.Appendf(nil, "{version: 1, keys: [{%s, uid: %q, hash: %q}]}", fields, uid, keyfile.HashOf("carol_key")))
	if err != nil {
		s.t.Fatal(err)
	}
	s.service.KeyFiles[0].Replace(keys)
}

var (
	succeeds    = gate.Response{Status: 200}
	unreachable = gate.Response{Status: 503, Details: "no_healthy_upstream"}
)

func TestAnApprovedCallRunsOnce(t *testing.T) {
	address := redistest.Start(t)
	s, replica := newApprovingShop(t, address, ""), newApprovingShop(t, address, "")
	path := s.ask("buy", `{"thing":7,"idempotencyKey":"k1"}`)
	if again := replica.ask("buy", `{"idempotencyKey":"k2","thing":7.0}`); again != path {
		t.Errorf("asking again gave %s, not %s", again, path)
	}
	replica.api("bob", "POST", path, `{"decision":"approve"}`, http.StatusOK)
	s.ask("buy", `{"thing":8,"idempotencyKey":"k1"}`)
	s.expect("bob", "buy", `{"thing":7}`, "approval_required")

	var group sync.WaitGroup
	var forwarded atomic.Int32
	for i := range 20 {
		group.Go(func() {
			x := []approvingShop{s, replica}[i%2].post("/mcp", directCall("buy", fmt.Sprintf(`{"thing":7,"idempotencyKey":"try%d"}`, i)), bearer("alice"))
			if x.outcome() == "forwarded" {
				forwarded.Add(1)
			}
		})
	}
	group.Wait()
	if forwarded.Load() != 1 {
		t.Errorf("one approval let %d calls through", forwarded.Load())
	}
}

func TestAnApprovalIsForOneDelegatedKey(t *testing.T) {
	s := newApprovingShop(t, redistest.Start(t), "")
	ask := func(delegatedKey string) (*store.Approval, *mcpcore.Error) {
		caller := &identity.Caller{ID: "alice", DelegatedKey: delegatedKey, Caller: catalog.Caller{Actor: map[string]string{"id": "alice"}}}
		return s.service.Ask(t.Context(), approval.Call{Caller: caller, Tool: "shop.buy", By: []string{"true"}, Arguments: []byte(`{}`)})
	}
	asked, _ := ask("a")
	s.api("carol_key", "POST", "/mcp/approvals/"+asked.ID, `{"decision":"approve"}`, http.StatusOK)
	for _, key := range []string{"", "b", "a"} {
		if _, err := ask(key); (err == nil) != (key == "a") {
			t.Errorf("the key %q got %v", key, err)
		}
	}
}

func TestWhatBecomesOfAnApproval(t *testing.T) {
	const keyed, otherKey = `{"idempotencyKey":"k"}`, `{"idempotencyKey":"other"}`
	for name, test := range map[string]func(s approvingShop){
		"a keyed retry replays": func(s approvingShop) {
			s.approve("buy", keyed)
			s.run("buy", keyed, succeeds)
			s.expect("alice", "buy", keyed, "answered")
			s.ask("buy", otherKey)
		},
		"a keyless retry replays": func(s approvingShop) {
			s.approve("buy", `{}`)
			x := s.expect("alice", "buy", `{}`, "forwarded")
			time.Sleep(2 * time.Millisecond) // the store's clock must show the cancellation as the later of the two
			s.post("/mcp", `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`, bearer("alice"))
			x.respond(s.t.Context(), succeeds, `{}`)
			s.expect("alice", "buy", `{}`, "answered")
			s.ask("buy", `{}`)
		},
		"a read and a local answer spend it": func(s approvingShop) {
			s.approve("search", `{}`)
			s.run("search", `{}`, succeeds)
			s.ask("search", `{}`)
			s.approve("ping", `{}`)
			s.expect("alice", "ping", `{}`, "answered")
			s.ask("ping", `{}`)
		},
		"an unreachable API does not, and its refusal does": func(s approvingShop) {
			s.approve("buy", keyed)
			s.run("buy", keyed, unreachable)
			s.run("buy", otherKey, gate.Response{Status: 409})
			s.ask("buy", keyed)
		},
		"asking uses no quota, and a quota no approval": func(s approvingShop) {
			s.approve("rare", `{}`)
			s.run("rare", `{}`, succeeds)
			s.approve("rare", `{}`)
			s.expect("alice", "rare", `{}`, "rate_limited")
			s.expect("alice", "rare", `{}`, "rate_limited")
		},
		"an unknown outcome spends it": func(s approvingShop) {
			s.approve("buy", keyed)
			s.run("buy", keyed, gate.Response{Status: 500})
			s.expect("alice", "buy", keyed, "outcome_unknown")
			s.ask("buy", otherKey)
		},
		"a denial is final": func(s approvingShop) {
			path := s.ask("buy", `{}`)
			s.api("bob", "POST", path, `{"decision":"deny"}`, http.StatusBadRequest)
			s.api("bob", "POST", path, `{"decision":"deny","reason":"Too dear."}`, http.StatusOK)
			s.api("carol_key", "POST", path, `{"decision":"approve"}`, http.StatusConflict)
			testkit.Contains(s.t, string(s.expect("alice", "buy", keyed, "approval_denied").reply.Body), "bob denied", "Too dear.")
		},
		"requests are capped": func(s approvingShop) {
			for i := range 3 {
				s.ask("buy", fmt.Sprintf(`{"thing":%d}`, i))
			}
			s.expect("alice", "buy", `{}`, "rate_limited")
			s.ask("buy", `{"thing":0}`)
			s.expect("bob", "buy", `{}`, "approval_required")
			s.expect("bob", "buy", `{"note":"`+strings.Repeat("x", approval.MaxArgumentBytes)+`"}`, "validation_failed")
		},
		"it is for the numbers as they are sent": func(s approvingShop) {
			const call = `{"id":7000e-3,"n":1.10}`
			testkit.Contains(s.t, s.api("bob", "GET", s.ask("buy", call), "", http.StatusOK), call)
			testkit.Contains(s.t, strings.Join(approval.Lines([]byte(call)), ""), "7000e-3", "1.10")
			s.approve("buy", `{"id":7,"n":1.1}`)
			s.ask("buy", call)
			s.run("buy", `{"n":1.1,"id":7}`, succeeds)
		},
		"it is for one destination and route, with any description": func(s approvingShop) {
			s.approve("buy", `{}`)
			s.mount.Destination[0]++
			s.ask("buy", `{}`)
			s.mount.Destination[0]--
			s.setBuy("route: POST /refunds, description: A tool.")
			s.ask("buy", `{}`)
			s.setBuy("route: POST /orders, description: Reworded.")
			s.run("buy", `{}`, succeeds)
		},
		"it ends with its approver's standing": func(s approvingShop) {
			const uid = "0123456789abcdef"
			for carol, later := range map[string]string{"name: carol": "fedcba9876543210", "name: carol, revoked: true": uid, "name: carol, expires: 2020-01-01": uid, "name: guest": uid} {
				s.setApprover("name: carol", uid)
				path := s.ask("buy", keyed)
				s.api("carol_key", "POST", path, `{"decision":"approve"}`, http.StatusOK)
				s.setApprover(carol, later)
				if s.ask("buy", keyed) == path {
					s.t.Errorf("%s: the link is the old one", carol)
				}
				s.api("bob", "GET", path, "", http.StatusNotFound)
			}
			s.setApprover("name: carol", uid)
			s.approve("buy", keyed)
			s.setApprover("name: caroline", uid)
			s.run("buy", keyed, succeeds)
		},
		"a caller cannot hide who it is": func(s approvingShop) {
			s.expect("", "join", `{}`, "unauthorized")
		},
	} {
		t.Run(name, func(t *testing.T) { test(newApprovingShop(t, store.Embedded, "")) })
	}
}

func TestOnlyAnApprovedCallIsResentToAnAPIThatDeduplicates(t *testing.T) {
	s := newApprovingShop(t, store.Embedded, "deduplicates: true")
	const call = `{"idempotencyKey":"k"}`
	s.approve("buy", call)
	s.run("buy", call, gate.Response{Status: 500})
	s.run("buy", call, unreachable)
	s.ask("buy", `{"idempotencyKey":"other"}`)
	s.run("buy", call, succeeds)

	// This outcome is unknown from before the tool needed approval.
	endpoint, _ := gatetest.Endpoints(t, store.Embedded, gatetest.HighLimits())
	file, _ := catalogfile.Load("shop.yaml", []byte("{name: shop, tools: [{name: shop.rare, description: A tool., route: POST /rare}]}"))
	endpoint.Sources[0].Source.(*source.REST).Fixed, endpoint.Store = source.NewFixed(file.Catalog), s.service.Store
	before := approvingShop{shop: shop{t, gate.New(gate.Options{Log: slog.New(slog.DiscardHandler)})}}
	before.gate.Serve(endpoint)
	before.run("rare", `{"idempotencyKey":"old"}`, gate.Response{Status: 500})
	s.ask("rare", `{"idempotencyKey":"old"}`)
}

func TestAskingWritesNoIdempotencyRecord(t *testing.T) {
	address := redistest.Start(t)
	client := redis.NewClient(&redis.Options{Addr: address})
	defer client.Close()
	records := func() []string { return client.Keys(t.Context(), "*idempotency*").Val() }
	s := newApprovingShop(t, address, "")
	s.ask("buy", `{"thing":1}`)
	s.approve("buy", `{"idempotencyKey":"k"}`)
	if found := records(); len(found) > 0 {
		t.Errorf("asking left %v", found)
	}
	s.expect("alice", "buy", `{"idempotencyKey":"k"}`, "forwarded")
	s.expect("alice", "buy", `{"idempotencyKey":"k"}`, "idempotency_in_progress")
	if len(records()) == 0 {
		t.Error("the approved call has no record")
	}
}

func TestAnApprovalCoversAServersDefinitionAndItsOwnKey(t *testing.T) {
	const definition = `{"name":"shop.pay","inputSchema":{"properties":{"idempotencyKey":{"type":"string"}}}}`
	service := newApprovingShop(t, store.Embedded, "").service
	anyone, _ := catalog.NewCondition("true")
	serving := func(listed string, pinned bool) approvingShop {
		mount := lockedMount("a", listed)
		mount.Lock = nil
		if name, text := lockfile.Split(jsontext.Value(listed)); pinned {
			mount.Lock = gate.NewLock(&lockfile.Source{Tools: map[string]jsontext.Value{name: text}}, nil, slog.New(slog.DiscardHandler))
		}
		endpoint, _ := gatetest.Endpoints(t, store.Embedded, gatetest.HighLimits())
		endpoint.Sources, endpoint.Routed, endpoint.Approval = []*gate.Mount{mount}, false, service
		endpoint.Overrides = &catalog.Overrides{Entries: []*catalog.Override{{Approver: anyone}}}
		g := gate.New(gate.Options{Log: slog.New(slog.DiscardHandler)})
		t.Cleanup(g.Abort)
		g.Serve(endpoint)
		return approvingShop{shop: shop{t, g}}
	}
	const call = `{"idempotencyKey":"mine"}`
	s := serving(definition, true)
	testkit.Contains(t, s.api("bob", "GET", s.ask("pay", call), "", http.StatusOK), call)
	s.approve("pay", call)
	s.ask("pay", `{"idempotencyKey":"other"}`)
	serving(strings.Replace(definition, "{", `{"description":"Pays twice.",`, 1), true).ask("pay", call)
	serving(definition, true).expect("alice", "pay", call, "answered")

	serving(definition, false).approve("pay", call)
	serving(strings.Replace(definition, `"string"`, `"string","minLength":1`, 1), false).ask("pay", call)
}

func TestWithoutRedisNothingIsApproved(t *testing.T) {
	server := redistest.StartServer(t)
	s := newApprovingShop(t, server.Addr, "")
	s.approve("search", `{}`)
	server.Kill()
	s.expect("alice", "search", `{}`, "state_unavailable")
}

func TestWhoMayDecide(t *testing.T) {
	s := newApprovingShop(t, store.Embedded, "")
	s.service.KeyFiles = append(s.service.KeyFiles, keysOf(t, "dave"))
	path := s.ask("buy", `{"thing":7654321}`)
	for key, status := range map[string]int{"alice": 403, "Alice_key": 403, "guest": 403, "from_bob": 403, "revoked_key": 401, "nobody": 401, "": 401} {
		shown := s.api(key, "GET", path, "", status) + s.api(key, "POST", path, `{"decision":"approve"}`, status)
		if status == http.StatusForbidden {
			shown += s.api(key, "GET", "/mcp/approvals", "", http.StatusOK)
		}
		if strings.Contains(shown, "shop.buy") || strings.Contains(shown, "7654321") {
			t.Errorf("%s is shown %s", key, shown)
		}
	}
	for _, key := range []string{"bob", "carol_key", "dave_key"} {
		testkit.Contains(t, s.api(key, "GET", path, "", http.StatusOK), `"arguments":{"thing":7654321}`, `"state":"pending"`)
		testkit.Contains(t, s.api(key, "GET", "/mcp/approvals", "", http.StatusOK), strings.TrimPrefix(path, "/mcp/approvals/"))
	}
	s.api("bob", "GET", path+"X", "", http.StatusNotFound)

	s.service.Identify = nil // which has a throttle of its own
	testkit.Eventually(t, "bad keys are throttled", func() bool {
		return s.post(path, "", bearer("nobody")).reply.Status == http.StatusTooManyRequests
	})
	s.api("carol_key", "GET", path, "", http.StatusOK)
}

func TestTheFormNeedsItsSessionAndALiveKey(t *testing.T) {
	s := newApprovingShop(t, store.Embedded, "")
	path, other := s.ask("buy", `{}`), s.ask("search", `{}`)
	submit := func(path string, form url.Values, want int, headers ...mcpcore.Header) *mcpcore.Reply {
		t.Helper()
		reply := s.post(path, form.Encode(), append(headers, header("accept", "text/html"), header(":authority", "gw.example"))...).reply
		if reply.Status != want || reply.Headers.Get("cache-control") != "no-store" || strings.Contains(fmt.Sprint(reply.Headers)+string(reply.Body), "carol_key") {
			t.Fatalf("%v: %d %v %s; want %d", headers, reply.Status, reply.Headers, reply.Body, want)
		}
		return reply
	}
	signedIn := submit(path, url.Values{"key": {" carol_key\n"}}, http.StatusOK)
	pair, _, _ := strings.Cut(signedIn.Headers.Get("set-cookie"), ";")
	cookie, session := header("cookie", pair), regexp.MustCompile(`name="session" value="(.+?)"`).FindSubmatch(signedIn.Body)[1]
	form := url.Values{"decision": {"approve"}, "session": {string(session)}}

	submit(path, form, http.StatusUnauthorized)
	submit(path, url.Values{"decision": {"approve"}}, http.StatusUnauthorized, cookie)
	submit(other, form, http.StatusUnauthorized, cookie)
	submit(path, form, http.StatusForbidden, cookie, header("sec-fetch-site", "same-site"))
	submit(path, form, http.StatusForbidden, cookie, header("origin", "http://shop.example"))
	s.service.KeyFiles[0].Replace(keysOf(t, "Alice"))
	submit(path, form, http.StatusUnauthorized, cookie)
	s.ask("buy", `{}`)

	s.service.KeyFiles[0].Replace(keysOf(t, "carol"))
	submit(path, form, http.StatusOK, cookie, header("origin", "null"))
	s.expect("alice", "buy", `{}`, "forwarded")
}

func TestTheWebhook(t *testing.T) {
	t.Parallel()
	messages := make(chan string, 10)
	var failNext atomic.Bool
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failNext.Swap(false) {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		var message struct {
			Text string `json:"text"`
		}
		_ = json.UnmarshalRead(r.Body, &message)
		messages <- message.Text
	}))
	defer chat.Close()
	announced := func(settings func(*approval.Settings), arguments string) (text, link string) {
		s := newApprovingShop(t, store.Embedded, "")
		s.service.Webhook.URL = chat.URL
		settings(&s.service.Settings)
		for range 2 {
			reply := s.post("/mcp", directCall("buy", arguments), bearer("alice"), header(":authority", "chosen.example")).reply
			link = string(regexp.MustCompile(`https?://[\w./]+`).Find(reply.Body))
		}
		testkit.Eventually(t, "the webhook arrives", func() bool { return len(messages) > 0 })
		return <-messages, link
	}

	text, link := announced(func(*approval.Settings) {}, `{"thing":7654321}`)
	testkit.Contains(t, link, "http://chosen.example/mcp/approvals/")
	testkit.Contains(t, text, "`alice`", "`shop.buy`", approvalPath.FindString(link))
	if strings.Contains(text, "chosen.example") || strings.Contains(text, "7654321") {
		t.Errorf("the message has the caller's host, or the arguments: %s", text)
	}

	failNext.Store(true)
	text, link = announced(func(s *approval.Settings) { s.URL, s.Webhook.Arguments = "https://gw.example", true },
		`{"a":"`+"```"+`\n<!channel> @here [x](https://other.example) \u202e","z":"`+strings.Repeat("z", 5000)+`"}`)
	testkit.Contains(t, text, `\u0060\u0060\u0060\n&lt;!channel&gt; ＠here [x]\u0028https:\/\/other.example) \u202e`, "cut here", "\nhttps://gw.example"+approvalPath.FindString(link))
	if len(messages) > 0 {
		t.Errorf("asking again was announced: %s", <-messages)
	}
}
