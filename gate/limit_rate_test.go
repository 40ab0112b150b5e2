package gate_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

// trips records what a gate asks of the store, and of identify, before it forwards a call.
type trips struct {
	gate.Store
	gate.Authenticator
	made []string
}

func (r *trips) Count(ctx context.Context, caller string, limit catalog.Rate) (time.Duration, error) {
	r.made = append(r.made, "count")
	return r.Store.Count(ctx, caller, limit)
}

func (r *trips) Claim(ctx context.Context, a store.Attempt) (*store.Claim, error) {
	r.made = append(r.made, "claim")
	return r.Store.Claim(ctx, a)
}

func (r *trips) BeginKeyless(ctx context.Context, w store.Keyless) (*store.Claim, error) {
	r.made = append(r.made, "keyless")
	return r.Store.BeginKeyless(ctx, w)
}

func (r *trips) Authenticate(ctx context.Context, request identity.Request) (*identity.Caller, *mcpcore.Error) {
	if request.Fresh {
		r.made = append(r.made, "identify")
	}
	return r.Authenticator.Authenticate(ctx, request)
}

func TestAWriteMakesOneTripToTheStoreUntilItsCallerIsRefused(t *testing.T) {
	endpoint, _ := gatetest.Endpoints(t, redistest.Start(t), withRate(4))
	recorded := &trips{Store: endpoint.Store, Authenticator: endpoint.Auth}
	endpoint.Store, endpoint.Auth = recorded, recorded
	s := shop{t, gate.New(gate.Options{Log: slog.New(slog.DiscardHandler)})}
	s.gate.Serve(endpoint)
	for n, step := range []struct {
		tool, arguments, outcome string
		trips                    []string
	}{
		{"buy", `{"idempotencyKey":"a"}`, "forwarded", []string{"identify", "claim"}},
		{"buy", `{"idempotencyKey":"a"}`, "idempotency_in_progress", []string{"identify", "claim"}},
		{"join", `{}`, "forwarded", []string{"identify", "keyless"}},
		{"buy", `{}`, "idempotency_required", []string{"identify", "count"}}, // a refusal counts too
		{"buy", `{"idempotencyKey":"b"}`, "rate_limited", []string{"identify", "claim", "count"}},
		{"buy", `{"idempotencyKey":"b"}`, "rate_limited", nil},
	} {
		recorded.made = nil
		s.expect("alice", step.tool, step.arguments, step.outcome)
		if got := slices.DeleteFunc(recorded.made, func(trip string) bool { return n == 5 && trip == "count" }); fmt.Sprint(got) != fmt.Sprint(step.trips) {
			t.Errorf("call %d made the trips %v, want %v", n, got, step.trips)
		}
	}
}

// A slowIdentify holds each fresh check until the test lets it go.
type slowIdentify struct {
	gate.Authenticator
	arrived, release chan struct{}
}

func (a slowIdentify) Authenticate(ctx context.Context, r identity.Request) (*identity.Caller, *mcpcore.Error) {
	if r.Fresh {
		a.arrived <- struct{}{}
		<-a.release
	}
	return a.Authenticator.Authenticate(ctx, r)
}

func TestOnlyOneWriteOverTheLimitReachesIdentify(t *testing.T) {
	endpoint, _ := gatetest.Endpoints(t, redistest.Start(t), withRate(1))
	identify := slowIdentify{endpoint.Auth, make(chan struct{}, 10), make(chan struct{})}
	endpoint.Auth = identify
	s := shop{t, gate.New(gate.Options{Log: slog.New(slog.DiscardHandler)})}
	s.gate.Serve(endpoint)
	s.expect("alice", "search", "{}", "forwarded")

	var writes sync.WaitGroup
	refused := make(chan struct{}, 10)
	write := func() {
		s.expect("alice", "buy", `{"idempotencyKey":"k"}`, "rate_limited")
		refused <- struct{}{}
	}
	writes.Go(write)
	<-identify.arrived
	for range 9 {
		writes.Go(write)
	}
	for range 9 {
		select {
		case <-refused:
		case <-identify.arrived:
			t.Error("a second write reached identify")
		}
	}
	close(identify.release)
	writes.Wait()
}
