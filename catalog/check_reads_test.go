package catalog_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
)

const orderInput = `{"type":"object","properties":{
	"limit":   {"type":"integer"},
	"tags":    {"type":"array","items":{"type":"string"}},
	"lines":   {"type":"array","items":{"$ref":"#/$defs/line"}},
	"batches": {"type":"array","items":{"type":"array","items":{"$ref":"#/$defs/line"}}},
	"bySku":   {"type":"object","additionalProperties":{"$ref":"#/$defs/line"}},
	"pair":    {"type":"array","prefixItems":[{"$ref":"#/$defs/line"},{"properties":{"note":{}}}]},
	"pay":     {"oneOf":[{"properties":{"card":{}}},{"properties":{"iban":{}}},{"type":"null"}]},
	"free":    {"type":"object"},
	"labels":  {"type":"object","properties":{"owner":{}},"additionalProperties":true},
	"vendor":  {"type":"object","patternProperties":{"^x-":{}}},
	"sealed":  {"allOf":[{"properties":{"inner":{}},"additionalProperties":false},{"properties":{"outer":{}}}]},
	"empty":   {"type":"object","additionalProperties":false}},
	"$defs":{"line":{"type":"object","properties":{"count":{"type":"integer"},"parts":{"type":"array","items":{"$ref":"#/$defs/line"}}}}}}`

// checkRead builds a tool, and checks that it has one mistake that says want, or none.
func checkRead(t *testing.T, tool catalog.ToolSpec, want string) {
	t.Helper()
	tool.Name = "t"
	_, err := catalog.New(catalog.Spec{IdentityArguments: []catalog.IdentityArgument{{Name: "userId", Value: "actor.id"}}, Tools: []catalog.ToolSpec{tool}})
	if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n")) {
		t.Errorf("%v: got %v, want %q", tool.Rules, err, want)
	}
}

func checkRule(t *testing.T, rule, want string) {
	t.Helper()
	checkRead(t, catalog.ToolSpec{
		Input: jsontext.Value(orderInput), Route: &catalog.RouteSpec{Pattern: "POST /orders"},
		Synonyms: []catalog.Synonym{{Spelling: "max", Argument: "limit"}}, Rules: []catalog.Rule{{Require: rule}},
	}, want)
}

func TestEveryWayToReadAnArgumentIsChecked(t *testing.T) {
	for _, rule := range []string{
		`args.limit <= 100`,
		`args.?limit.orValue(0) <= 100`,
		`args["limit"] <= 100`,
		`args[?"limit"].orValue(0) <= 100`,
		`!has(args.limit) || args.limit <= 100`,
		`!has(args.limit)`,
		`!("limit" in args) || policy.big`,
		`["tags", "limit"].exists(name, name in args)`,
		`{"limit": 100}.all(name, most, args[?name].orValue(0) <= most)`,
		`[args].all(a, has(a.limit))`,
		`has({"a": args}.a.limit)`,
		`has(dyn(args).limit)`,
		`args.lines[0].count < 5`,
		`args.lines[size(args.lines) - 1].count < 5`,
		`args.?lines.orValue([]).all(l, l.?count.orValue(1) < 5)`,
		`args.lines.all(i, l, l.count < 5)`,
		`args.lines.all(args, args.count < 5)`,
		`args.lines.all(l, l.parts.exists(p, p.parts[0].count < 5))`,
		`args.lines.filter(l, has(l.parts)).all(l, l.count < 5)`,
		`args.lines.map(l, l.parts).flatten().all(p, p.count < 5)`,
		`args.lines.map(l, {"line": l}).all(m, m.line.count < 5)`,
		`args.lines.transformMap(i, l, l).all(i, l, l.count < 5)`,
		`args.lines.sortBy(l, size(l)).reverse().slice(0, 1).all(l, l.count < 5)`,
		`args.lines.first().optMap(l, l.count).orValue(0) < 5`,
		`(args.lines + args.batches[0]).all(l, l.count < 5)`,
		`(policy.big ? args.lines[0] : args.pay).count < 5`,
		`args.batches.flatten().all(l, l.count < 5)`,
		`args.bySku.all(sku, args.bySku[sku].count < 5)`,
		`args.bySku.all(sku, l, l.count < 5)`,
		`args.bySku.anything.count < 5`,
		`args.pair[0].count < 5`,
	} {
		checkRule(t, rule, "")
		meant := "count"
		if strings.Contains(rule, "limit") {
			meant = "limit"
		}
		checkRule(t, strings.NewReplacer("limit", "limti", "count", "cuont").Replace(rule), "does not declare: did you mean "+meant+"?")
	}
}

func TestWhichNamesARuleMayRead(t *testing.T) {
	for rule, want := range map[string]string{
		`has(args.pay.iban)`:                          "",
		`args.free.any.depth`:                         "",
		`has(args.labels.team)`:                       "",
		`"x-trace" in args.vendor`:                    "",
		`"urgent" in args.tags`:                       "",
		`args.userId != ""`:                           "",
		`args.all(name, name != "admin")`:             "",
		`args["li" + "mit"] < 5`:                      "",
		`!has(args.admin) && args.limit < 5`:          "",
		`args.lines.all(l, !("discount" in l))`:       "",
		`!has(args.admin) || policy.big`:              "args.admin, which input does not declare: add it to the properties, or use one of batches, bySku,",
		`args.lines.exists(l, !("discount" in l))`:    "args.lines[*].discount, which input does not declare",
		`args.?options.?size.orValue(0) < 5`:          "args.options, which",
		`args.Limit < 5`:                              "did you mean limit?",
		`has(args.labels.onwer)`:                      "did you mean owner?",
		`has(args.vendor.trace)`:                      "args.vendor.trace, which",
		`has(args.pair[1].count)`:                     "args.pair[1].count, which",
		`has(args.empty.any)`:                         "args.empty.any, which",
		`has(args.sealed.outer)`:                      "never allows",
		`args.?lines.?count.orValue(0) < 5`:           "does not let args.lines be an object",
		`args.tags.all(tag, !has(tag.name))`:          "does not let args.tags[*] be an object",
		`args.?max.orValue(0) < 5`:                    "a synonym that is replaced before any rule runs: write limit",
		`!has(args.idempotencyKey) || args.limit < 5`: "set idempotency: required",
	} {
		checkRule(t, rule, want)
	}
}

func TestAnUndeclaredArgumentMayBeReadOnlyIfItIsUsed(t *testing.T) {
	const mistake = "args.limit, which input does not declare"
	rules := []catalog.Rule{{Require: `args.?limit.orValue(0) < 5`}}
	checkRead(t, catalog.ToolSpec{Rules: rules, Route: &catalog.RouteSpec{Pattern: "POST /a"}}, "")
	checkRead(t, catalog.ToolSpec{Rules: rules, Route: &catalog.RouteSpec{Pattern: "GET /a"}}, mistake)
	checkRead(t, catalog.ToolSpec{Rules: rules, Route: &catalog.RouteSpec{Pattern: "POST /a", ContentType: new("application/x-www-form-urlencoded")}}, mistake)
	checkRead(t, catalog.ToolSpec{Answer: new("args.limit")}, "")
	checkRead(t, catalog.ToolSpec{Answer: new("args.limti"), Input: jsontext.Value(orderInput)}, "tools[0].answer: this reads args.limti")
}

func TestEveryWayToReadTheCallerIsListed(t *testing.T) {
	const rule = `actor.?a.orValue("") != "" && has(actor.b) && "c" in actor && ["d"].all(p, policy[?p].orValue(true)) && {"p": policy}.p["e"]`
	c, err := catalog.New(catalog.Spec{Access: []catalog.AccessRule{{Name: "r", Rule: catalog.Rule{Require: rule}}}})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, a := range c.Attributes() {
		got = append(got, a.Variable+"."+a.Name)
	}
	if want := "actor.a actor.b actor.c policy.d policy.e"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
