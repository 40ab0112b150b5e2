package diff

import (
	"slices"
	"time"

	"mcpgate/catalog"
)

var catalogJudges = judges{
	"name":         reworded,
	"instructions": reworded,
	"deduplicates": toggle(
		hidden(Looser, "a write with an unknown outcome is now sent again"),
		hidden(Breaking, "a write with an unknown outcome can no longer be retried")),
	"envelope.result": shown(Breaking, "results now have another shape"),
	"identityArguments": entries(
		shown(Breaking, "may now only name the caller"),
		shown(Looser, "may now name anyone"),
		expression("the caller's own value was edited")),
}

var otherRequest = shown(Review, "the upstream gets a different request")

var toolJudges = judges{
	"route":  shown(Breaking, "now leads to another route"),
	"answer": expression("the result was edited"),

	"query":        members(equal, otherRequest, otherRequest),
	"headers":      eachEntry(otherRequest),
	"rename":       eachEntry(otherRequest),
	"styles":       eachEntry(otherRequest),
	"defaults":     eachEntry(otherRequest),
	"body":         otherRequest,
	"bodyArgument": otherRequest,
	"contentType":  otherRequest,
	"synonyms": entries(
		shown(Note, "was added"),
		shown(Breaking, "is no longer understood"),
		shown(Breaking, "now stands for another argument")),

	"public": toggle(hidden(Looser, "no longer needs a key"), hidden(Breaking, "now needs a key")),
	"write": toggle(
		hidden(Breaking, "is now a write, so a session alone is refused"),
		hidden(Looser, "is no longer a write, so a session alone, or a key just revoked, may call it")),
	"secretResult": toggle(hidden(Note, "stored results are now sealed"), hidden(Looser, "stored results are no longer sealed")),
	"priority":     toggle(hidden(Review, "is now shed under load"), hidden(Note, "is no longer shed under load")),
	"idempotency":  judgeIdempotency,
	"timeout":      judgeTimeout,
	"scopes":       judgeScopes,
	"quotas":       judgeQuotas,
	"access":       judgeRules,
	"rules":        judgeRules,
	"identityArguments": members(equal,
		shown(Looser, "the tool now declares these, so they may name anyone"),
		shown(Breaking, "the tool no longer declares these, so they may only name the caller")),
}

var judgeScopes = members(equal, shown(Breaking, "a token now needs more scopes"), shown(Looser, "a token needs fewer scopes"))

func expression(detail string) judge {
	return func(s scope, before, after any) {
		if !catalog.SameExpression(as[string](before), as[string](after)) {
			s.show(Review, detail, before, after)
		}
	}
}

func judgeIdempotency(s scope, before, after any) {
	switch old, now := catalog.Idempotency(as[string](before)), catalog.Idempotency(as[string](after)); {
	case now == catalog.IdempotencyRequired:
		s.show(Breaking, "a call without an idempotency key is now refused", before, after)
	case now == catalog.IdempotencyNone:
		s.show(Looser, "a retry now runs again, whatever its key", before, after)
	case old == catalog.IdempotencyRequired:
		s.show(Looser, "a call no longer needs an idempotency key", before, after)
	default:
		s.show(Note, "a call may now carry an idempotency key", before, after)
	}
}

func judgeTimeout(s scope, before, after any) {
	if old, now := as[time.Duration](before), as[time.Duration](after); now < old {
		s.add(Review, "is cut from %s to %s, which a slow call may not meet", old, now)
	} else {
		s.add(Note, "is raised from %s to %s", old, now)
	}
}

// within reports whether calls that keep to one rate always keep to another.
// Rates are exact over every span, so 1/s is within 60/m, and 60/m is not within 1/s.
func within(rate, other catalog.Rate) bool {
	windows := int((other.Window-1)/rate.Window) + 1
	return rate.Count <= other.Count/windows
}

// enforces reports whether calls that keep to some quotas keep to all of some others.
func enforces(quotas, others []catalog.Quota) bool {
	for _, other := range others {
		if !slices.ContainsFunc(quotas, func(q catalog.Quota) bool {
			return (q.Per == other.Per || q.Per == catalog.PerAll) && within(q.Rate, other.Rate)
		}) {
			return false
		}
	}
	return true
}

func judgeQuotas(s scope, before, after any) {
	old, now := as[[]catalog.Quota](before), as[[]catalog.Quota](after)
	texts := func(quotas []catalog.Quota) (list []string) {
		for _, q := range quotas {
			list = append(list, q.Rate.String()+" per "+string(q.Per))
		}
		return list
	}
	if !enforces(old, now) {
		s.show(Breaking, "refuses calls that were within the quotas", texts(old), texts(now))
	}
	if !enforces(now, old) {
		s.show(Looser, "allows calls that were over a quota", texts(old), texts(now))
	}
}
