package review

import (
	"slices"
	"strings"
	"testing"
)

// names lists every name of up to n labels. The labels are chosen so that one
// is the start of another, and so that two are the ones that witnesses use.
func names(n int) []string {
	labels := []string{"x", "y", "xy"}
	if n == 1 {
		return labels
	}
	all := slices.Clone(labels)
	for _, rest := range names(n - 1) {
		for _, label := range labels {
			all = append(all, label+"."+rest)
		}
	}
	return all
}

// An enumerated pattern matches on a name's labels, independently of the code under test.
type enumerated struct {
	text, form string
	admits     func(kind string, labels []string) bool
}

func everyPattern() []enumerated {
	all := []enumerated{{"", "empty", func(string, []string) bool { return false }}, {"*", "global", func(string, []string) bool { return true }}}
	for _, kind := range []string{"x", "X"} {
		add := func(text, form string, admits func([]string) bool) {
			all = append(all, enumerated{kind + "://" + text, form, func(k string, labels []string) bool { return k == kind && admits(labels) }})
		}
		add("*", "typed", func([]string) bool { return true })
		for _, name := range names(2) {
			own := strings.Split(name, ".")
			n := len(own)
			add(name, "exact", func(l []string) bool { return slices.Equal(l, own) })
			add(name+".*", "prefix", func(l []string) bool { return len(l) > n && slices.Equal(l[:n], own) })
			add("*."+name, "suffix", func(l []string) bool { return len(l) > n && slices.Equal(l[len(l)-n:], own) })
		}
	}
	return all
}

func TestGrantsAgainstEnumeration(t *testing.T) {
	var requests []Request
	for _, kind := range []string{"x", "X", "y"} {
		for _, name := range names(3) { // one label longer than any pattern
			requests = append(requests, Request{kind, name})
		}
	}
	patterns, sets := everyPattern(), map[string]map[Request]bool{}
	for _, p := range patterns {
		sets[p.text] = map[Request]bool{}
		for _, r := range requests {
			sets[p.text][r] = p.admits(r.Type, strings.Split(r.Name, "."))
			if d := (GrantChange{p.text, p.text}).Assess(r); d.BeforeMatch != sets[p.text][r] || (d.Status == Eligible) != d.BeforeMatch {
				t.Fatalf("%q and %v: %+v", p.text, r, d)
			}
		}
	}
	for i, before := range patterns {
		for j, after := range patterns {
			old, now, needed := sets[before.text], sets[after.text], requests[(i*31+j)%len(requests)]
			want := GrantDecision{GrantVerdict{Status: Refused, Reason: "REQUIRED_REQUEST_REMOVED"}, true, old[needed], now[needed]}
			got := GrantChange{before.text, after.text}.Assess(needed)
			if slices.ContainsFunc(requests, func(r Request) bool { return now[r] && !old[r] }) {
				want.Reason, want.Witness = "WIDENING_WITNESS", got.Witness
				if kind, name, _ := strings.Cut(got.Witness, "://"); !now[Request{kind, name}] || old[Request{kind, name}] {
					t.Errorf("%q to %q: %q is no witness", before.text, after.text, got.Witness)
				}
			} else {
				want.SubsetRule = expectedRule(before, after)
				if now[needed] {
					want.Status, want.Reason = Eligible, "SUBSET_AND_REQUIRED_REQUEST_PRESERVED"
				}
			}
			if got != want {
				t.Errorf("%q to %q for %v:\ngot  %+v\nwant %+v", before.text, after.text, needed, got, want)
			}
		}
	}
}

func expectedRule(before, after enumerated) string {
	holds := []bool{after.form == "empty", after.text == before.text, before.form == "global", before.form == "typed", after.form == "exact", after.form == "prefix", after.form == "suffix"}
	return []string{
		"CANDIDATE_EMPTY", "IDENTICAL_PATTERNS", "OLD_GLOBAL", "OLD_TYPED_ALL", "EXACT_CANDIDATE_ACCEPTED_BY_OLD", "PREFIX_HIERARCHY", "SUFFIX_HIERARCHY",
	}[slices.Index(holds, true)]
}

func TestGrantOutsideTheDomain(t *testing.T) {
	needed := Request{"mcp", "weather"}
	check := func(c GrantChange, r Request, field, reason string) {
		t.Helper()
		if got, want := c.Assess(r), (GrantDecision{GrantVerdict: invalidGrant(field, reason)}); got != want {
			t.Errorf("%q %q: got %+v, want %+v", c, r, got, want)
		}
	}
	for _, bad := range []string{" *", "*\n", "**", "mcp", "mcp://", "://a", "1://a", "*://a", "mcp://*.*", "mcp://*.a.*", "mcp://a*", "mcp://a..b", "mcp://a/b", "mcp://é", "m://" + strings.Repeat("a", 125)} {
		check(GrantChange{bad, bad}, Request{}, "before", notCanonical)
		check(GrantChange{"*", bad}, Request{}, "after", notCanonical)
	}
	anything := GrantChange{"*", "*"}
	check(anything, Request{"", "!"}, "required_type", emptyRequest)
	check(anything, Request{"m_p", ""}, "required_type", notCanonical)
	check(anything, Request{"mcp", ""}, "required_name", emptyRequest)
	check(anything, Request{"mcp", "*"}, "required_name", notCanonical)
	check(anything, Request{"mcp", strings.Repeat("a", 129)}, "required_name", notCanonical)
	if d := (GrantChange{"m://" + strings.Repeat("a", 124), ""}).Assess(needed); d.Status != Refused {
		t.Errorf("128 bytes: %+v", d)
	}
}

func TestGrantList(t *testing.T) {
	kept, lost := Request{"mcp", "a.b"}, Request{"mcp", "b"}
	for _, c := range []struct {
		after, reason string
		required      []Request
		first, bad    int
	}{
		{"mcp://a.*", "SUBSET_AND_ALL_REQUIRED_REQUESTS_PRESERVED", slices.Repeat([]Request{kept}, 256), none, none},
		{"mcp://a.*", "REQUIRED_REQUEST_REMOVED", []Request{kept, kept, lost, lost}, 2, none},
		{"*", "WIDENING_WITNESS", []Request{kept}, none, none},
		{"mcp://a.*", notCanonical, []Request{lost, {"mcp", "a b"}}, none, 1},
		{"mcp://a.*", "EMPTY_REQUIRED_REQUESTS", nil, none, none},
		{"mcp://a.*", "REQUIRED_REQUEST_LIMIT_EXCEEDED", slices.Repeat([]Request{kept}, 257), none, none},
	} {
		if d := (GrantChange{"mcp://*", c.after}).AssessAll(c.required); d.Reason != c.reason || d.FirstLost != c.first || d.InvalidIndex != c.bad {
			t.Errorf("want %s, got %+v", c.reason, d)
		}
	}
}
