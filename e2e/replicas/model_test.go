package replicas

import (
	"math"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// A try is one call under a key, as its caller and the upstream saw it.
type try struct {
	id, key, thing int // ids start at 1; tries with different things are different calls
	// Times run from the start of the history. Unless it was delivered, arrived is 0.
	sent, arrived, returned time.Duration
	upstream                upstreamOutcome
	// healthy is set if no part of a gateway failed and no time limit could pass. The
	// record must then follow the upstream's response.
	healthy bool
	// reply is "result", "replay", an error's name, or "" if the connection broke.
	reply  string
	result string // the upstream's, or the one that was replayed
}

type upstreamOutcome int

const (
	noResponse upstreamOutcome = iota // a timeout, a reset or a 5xx
	accepted
	rejected
)

const never = time.Duration(math.MaxInt64 / 2)

// A record is what the gateways should know of a key. The zero record is free.
type record struct {
	thing          int
	holder         try // the try in flight, if any
	outcomeUnknown bool
	result         string
}

// notKept is the result of a try that ended between the head of a 2xx and its body.
const notKept = "not kept"

// A try takes two steps: it claims the key, and later settles it.
type (
	claims  struct{ try }
	settles struct{ try }
)

// linearizable reports whether one record, changed a step at a time, can account
// for all that was seen of one key.
func linearizable(tries []try, deduplicates bool) bool {
	var steps []porcupine.Operation
	add := func(step any, from, to time.Duration) {
		steps = append(steps, porcupine.Operation{Input: step, Call: int64(from), Return: int64(to)})
	}
	// Redis can take a settlement late or never, and no caller is told.
	for _, t := range tries {
		switch {
		case t.arrived != 0:
			add(claims{t}, t.sent, t.arrived)
			add(settles{t}, t.arrived, never)
		case t.inconclusive():
			add(claims{t}, t.sent, never)
			add(settles{t}, t.sent, never)
		default:
			add(claims{t}, t.sent, t.returned)
		}
	}
	model := porcupine.NondeterministicModel{
		Init: func() []any { return []any{record{}} },
		Step: func(state, step, _ any) []any {
			if s, ok := step.(settles); ok {
				return state.(record).settle(s.try, deduplicates)
			}
			return state.(record).claim(step.(claims).try, deduplicates)
		},
	}
	return porcupine.CheckOperations(model.ToModel(), steps)
}

// inconclusive reports whether the caller learned nothing of the record.
func (t try) inconclusive() bool {
	switch t.reply {
	case "", "gateway failed", "idempotency_unavailable", "backpressure_shed", "platform_api_unavailable":
		return true
	}
	return false
}

// claim returns the records that can follow, or none if t cannot have found r.
func (r record) claim(t try, deduplicates bool) (next []any) {
	free, same, inFlight := r == record{}, r.thing == t.thing, r.holder.id != 0
	// A lease starts between the sending of its try and its arrival.
	mayLast := inFlight && (t.healthy || r.holder.arrived == 0 || t.sent <= r.holder.arrived+rushTimeout)
	mayBeLost := r.result == "" && (!inFlight || !t.healthy && t.returned >= r.holder.sent+rushTimeout-time.Millisecond)

	if (t.arrived != 0 || t.inconclusive()) && (free || same && mayBeLost && deduplicates) {
		next = append(next, record{thing: t.thing, holder: t, outcomeUnknown: !free})
	}
	if t.arrived == 0 && (t.inconclusive() ||
		t.reply == "replay" && same && r.result == t.result ||
		t.reply == "already_done" && same && r.result == notKept ||
		t.reply == "idempotency_conflict" && !free && !same ||
		t.reply == "idempotency_in_progress" && same && mayLast ||
		t.reply == "outcome_unknown" && same && mayBeLost && !deduplicates) {
		next = append(next, r)
	}
	return next
}

// settle returns the records that can follow. A gateway may have missed the
// upstream's response, unless it was healthy or passed that response on.
func (r record) settle(t try, deduplicates bool) (next []any) {
	// A write that can be sent again is canceled when its caller hangs up.
	followed := t.healthy && (!deduplicates || t.reply != "")
	lost, refused := r, r
	if r.holder.id == t.id {
		lost = record{thing: r.thing, outcomeUnknown: true}
		if r.outcomeUnknown {
			refused = lost
		} else {
			refused = record{}
		}
	}
	switch {
	case t.upstream == accepted && r.thing == t.thing && r.result == "":
		next = append(next, record{thing: r.thing, result: t.result})
		if t.reply != "result" && !followed {
			next = append(next, record{thing: r.thing, result: notKept})
		}
	case t.upstream == accepted:
		next = append(next, r)
	case t.upstream == rejected, t.arrived == 0:
		next = append(next, refused)
	}
	mayBeLost := t.reply != "result" && t.reply != "platform_rejected" && t.reply != "idempotency_unavailable"
	if followed {
		mayBeLost = t.arrived != 0 && t.upstream == noResponse
	}
	if mayBeLost {
		next = append(next, lost)
	}
	return next
}

func TestTheModelRejectsBadHistories(t *testing.T) {
	bought := try{thing: 1, arrived: 1, upstream: accepted, reply: "result", result: "A"}
	boughtAgain := try{thing: 1, arrived: 1, upstream: accepted, reply: "result", result: "B"}
	failed := try{thing: 1, arrived: 1, reply: "outcome_unknown"}
	refused := try{thing: 1, arrived: 1, upstream: rejected, reply: "platform_rejected"}
	replay := try{thing: 1, reply: "replay", result: "A"}
	errored := func(thing int, what string) try { return try{thing: thing, reply: what} }
	other := func(t try) try { t.thing = 2; return t }
	hungUp := try{thing: 1, arrived: 1, upstream: accepted, result: "A"}
	healthy := func(tries ...try) []try {
		for i := range tries {
			tries[i].healthy = true
		}
		return tries
	}

	for _, tc := range []struct {
		name                 string
		tries                []try
		plain, deduplicating bool
	}{
		{"a replay and a conflict", []try{bought, replay, errored(2, "idempotency_conflict")}, true, true},
		{"a new call after a refusal", []try{refused, other(bought)}, true, true},
		{"unknown after a failure", []try{failed, errored(1, "outcome_unknown")}, true, false},
		{"unknown after a broken connection", []try{errored(1, ""), errored(1, "outcome_unknown")}, true, false},
		{"done after a failure in mid-response", []try{hungUp, errored(1, "already_done")}, true, true},
		{"a replay after a hang-up", healthy(hungUp, replay), true, true},
		{"no result after a hang-up", healthy(hungUp, errored(1, "already_done")), false, true},
		{"unknown after a hang-up", healthy(hungUp, errored(1, "outcome_unknown")), false, false},
		{"unknown after a hang-up with no delivery", healthy(errored(1, ""), errored(1, "outcome_unknown")), false, false},
		{"delivered again after a hang-up", healthy(hungUp, boughtAgain), false, true},
		{"delivered again after a failure", []try{failed, bought}, false, true},
		{"delivered again before the record is written", []try{bought, boughtAgain}, false, true},
		{"delivered again after a replay", []try{bought, replay, boughtAgain}, false, false},
		{"another call delivered after a failure", []try{failed, other(bought)}, false, false},
		{"a key with an unknown outcome freed by a refusal", []try{failed, refused, other(bought)}, false, false},
		{"a replay from nowhere", []try{replay}, false, false},
		{"a replay of another result", []try{boughtAgain, replay}, false, false},
		{"a replay to another call", []try{bought, other(replay)}, false, false},
		{"a result with no delivery", []try{errored(1, "result")}, false, false},
		{"a result forgotten", []try{bought, replay, errored(1, "outcome_unknown")}, false, false},
		{"a result that was given and not kept", []try{bought, errored(1, "already_done")}, false, false},
		{"a conflict with itself", []try{bought, errored(1, "idempotency_conflict")}, false, false},
		{"in progress past the limit", []try{failed, errored(1, "idempotency_in_progress")}, false, false},
	} {
		for i := range tc.tries { // one after another, each past the last one's limit
			try := &tc.tries[i]
			try.id, try.sent = i+1, time.Duration(i)*2*rushTimeout
			try.arrived *= try.sent + 1
			try.returned = try.sent + 2
		}
		if got := linearizable(tc.tries, false); got != tc.plain {
			t.Errorf("%s: linearizable = %t", tc.name, got)
		}
		if got := linearizable(tc.tries, true); got != tc.deduplicating {
			t.Errorf("%s, with deduplication: linearizable = %t", tc.name, got)
		}
	}
}
