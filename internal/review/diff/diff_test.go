package diff

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/internal/jsontree"
	"mcpgate/internal/server/config"
	"mcpgate/internal/testkit"
	"mcpgate/internal/yamlfile"
)

var reader = Reader{Limits: config.Limits{Rate: catalog.Rate{Count: 1200, Window: time.Minute}, InFlight: 1024, CallerInFlight: 64}}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(text string) any {
	return must(jsontree.DecodeCanonical(yamlfile.Parse("", []byte(text)).Root.JSON()))
}

// set puts a value at a dotted path. Nil removes what is there.
func set(in any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if i, err := strconv.Atoi(path[0]); err == nil {
		items := as[[]any](in)
		if i == len(items) {
			items = append(items, nil)
		}
		items[i] = set(items[i], path[1:], value)
		return slices.DeleteFunc(items, func(item any) bool { return item == nil })
	}
	fields := settingsOf(as[settings](in))
	fields[path[0]] = set(fields[path[0]], path[1:], value)
	if fields[path[0]] == nil {
		delete(fields, path[0])
	}
	return fields
}

var shorthand = strings.NewReplacer("TOOL", "tools.0", "SHOP", "endpoints.1", "CORP", "endpoints.2", "ENTRY", "endpoints.2.overrides.0", "HR", "endpoints.2.sources.0", "WIKI", "endpoints.2.sources.1", "TIME", "endpoints.2.sources.2")

// edited reads the files of testdata after edits such as "TOOL.public=true; timeout=1s".
func edited(t *testing.T, edits string) *side {
	t.Helper()
	files := map[string]any{}
	for _, name := range []string{"shop.yaml", "mcpgate.yaml"} {
		files[name] = parse(string(must(os.ReadFile(filepath.Join("testdata", name)))))
	}
	for edit := range strings.SplitSeq(shorthand.Replace(edits), ";") {
		if path, value, found := strings.Cut(strings.TrimSpace(edit), "="); found {
			name := "shop.yaml"
			if strings.HasPrefix(path, "endpoints") || path == "envFile" {
				name = "mcpgate.yaml"
			}
			files[name] = set(files[name], strings.Split(path, "."), parse(value))
		}
	}
	dir := t.TempDir()
	for name, value := range files {
		testkit.WriteFile(t, dir, name, string(jsontree.Encode(value)))
	}
	result, err := reader.read(t.Context(), filepath.Join(dir, "mcpgate.yaml"))
	if err != nil {
		t.Fatalf("%s: %v", edits, err)
	}
	return result
}

func levelsOf(r *Report) string {
	var found []string
	for _, f := range r.Findings {
		found = append(found, string(f.Level))
	}
	return strings.Join(slices.Compact(found), " ")
}

// A change is an edit to the files of testdata. forward and backward are the levels
// of making it and of undoing it. given is an edit that is made to both sides first.
type change struct{ edit, forward, backward, given string }

func (c change) check(t *testing.T) {
	t.Helper()
	sides := func() (*side, *side) { return edited(t, c.given), edited(t, c.given+";"+c.edit) }
	before, after := sides()
	forward := must(compareSides(before, after, ""))
	before, after = sides()
	backward := must(compareSides(after, before, ""))
	if levelsOf(forward) != c.forward || levelsOf(backward) != c.backward {
		t.Errorf("%s: want %q and %q, got\n%s%s", c.edit, c.forward, c.backward, forward, backward)
	}
	if printed := forward.String() + forward.JSON() + backward.String() + backward.JSON(); strings.Contains(printed, "hunter") {
		t.Errorf("%s: a secret was printed:\n%s", c.edit, printed)
	}
}

func TestEquivalentSpellingsAreNoChange(t *testing.T) {
	for _, edit := range []string{
		"timeout=30000ms; deduplicates=false; x-anchors={a: 1}; access.unused={require: 'true'}",
		"TOOL.write=true; TOOL.public=false; TOOL.idempotency=optional; TOOL.priority=normal; TOOL.secretResult=false; TOOL.scopes=[]",
		"TOOL.body=rest; TOOL.contentType=application/json; TOOL.styles={tags: repeat}; TOOL.rename={count: count}; TOOL.defaults={}",
		"TOOL.route=post   /products/{id}/orders; TOOL.annotations={destructive: true}; tools.1.input={type: object}",
		"TOOL.rules=[{require: \"args.id!='x' // sold\", detail: Not for sale.}, {require: (args.count<5), detail: Too many., error: validation_failed}]",
		"access={renamed: {require: actor.id != '', detail: Sign in.}}; TOOL.access=[renamed]; TOOL.quotas.0.rate=60/60s",
		"SHOP.path=/mcp/; SHOP.sessions=false; SHOP.origins=[localhost, APP.example.com]; SHOP.limits.inFlight=1024; SHOP.catalog=./shop.yaml",
		"SHOP.upstream.url=https://API.example.com:443/hunter2/; SHOP.upstream.headers.X-Token=null; SHOP.upstream.headers.x-token=hunter2",
		"SHOP.auth.identify.forwardKey=true; SHOP.auth.identify.actor.id=[user, id]",
	} {
		change{edit: edit}.check(t)
	}
}

func TestChangesThatSpanFields(t *testing.T) {
	const twin = "{description: Order a product., route: 'POST /products/{p}/orders', input: {type: object, required: [p], properties: {p: {type: string}}}, name: "
	for _, c := range []change{
		{"tools.2={name: b, description: B., route: GET /b}", "note", "breaking", ""},
		{"tools.2={name: b, description: B., route: GET /b, public: true}", "review note", "breaking", ""},
		{"tools.2=" + twin + "b}", "review note", "breaking", ""},
		{"tools.2=" + twin + "b}; tools.2.route=POST /products/{p}/orders/?v=2", "review note", "breaking", ""},
		{"tools.2=" + twin + "b}; tools.2.route=POST /products/{p...}", "review note", "breaking", ""},
		{"tools.2=" + twin + "b}; tools.2.route=POST /products/{p}", "note", "breaking", ""},
		{"TOOL.name=shop.buy; TOOL.aliases=[shop.order]", "review", "review", ""},
		{"TOOL.name=shop.buy; TOOL.aliases=[shop.order]; TOOL.access=null", "looser review", "breaking review", ""},
		{"TOOL.aliases=null; tools.1.aliases=[shop.buy]", "breaking", "breaking", ""},
		{"TOOL.aliases=null; tools.2={name: shop_buy, description: B., route: GET /b}", "breaking note", "breaking review note", ""},
		{"TOOL.input.properties.userId={type: string}", "looser note", "breaking looser", ""},
		{"TOOL.input.required=[id, count]", "", "", "TOOL.defaults.count=1"},
		{"TOOL.defaults.count=null", "breaking review", "looser review", "TOOL.defaults.count=1; TOOL.input.required=[id, count]"},
		{"TOOL.rules.0=null", "looser", "breaking", ""},
		{"TOOL.rules=[{require: args.id != 'y', detail: Not for sale.}]", "looser review", "breaking review", ""},
		{"TOOL.quotas.0.rate=1/s", "breaking", "looser", ""},
		{"TOOL.quotas.0.rate=100/90s", "breaking looser", "breaking looser", ""},
		{"TOOL.quotas=null", "looser", "breaking", ""},
		{"identityArguments=null", "looser", "breaking", ""},
		{"SHOP.limits=null", "looser", "breaking", ""},
		{"SHOP.upstream=notary", "looser review", "looser review", "SHOP.auth={sameAs: first}"},
		{"endpoints.0.auth=none", "looser", "breaking", "endpoints.0.catalog=shop.yaml; access=null; TOOL.access=null; identityArguments=null"},
		{"SHOP.auth={sameAs: first}", "breaking looser", "breaking looser", ""},
		{"endpoints.2={name: b, path: /b, catalog: builtin:notary, upstream: notary, auth: {sameAs: first}}", "review", "breaking", ""},
	} {
		c.check(t)
	}
}

// A field that the formats gain is compared before anyone has written it a judge.
func TestAFieldWithNoJudgeNeedsReview(t *testing.T) {
	text := must(os.ReadFile("testdata/shop.yaml"))
	c := must(catalogfile.Load("shop.yaml", text))
	sideOf := func(file any) *side {
		return &side{tools: catalogTools(c, yamlfile.Parse("", jsontree.Encode(file)).Root)}
	}
	for _, path := range []string{"future", "envelope.future", "access.buyer.future", "tools.0.future", "tools.0.annotations.future", "tools.0.rules.0.future"} {
		after := set(parse(string(text)), strings.Split(path, "."), settings{})
		if r := must(compareSides(sideOf(parse(string(text))), sideOf(after), "")); levelsOf(r) != "review" {
			t.Errorf("%s: %s", path, r)
		}
	}
	for _, path := range []string{"future", "limits.future", "upstream.future", "auth.identify.future"} {
		before, after := edited(t, ""), edited(t, "")
		written := set(parse(string(must(os.ReadFile("testdata/mcpgate.yaml")))), strings.Split("endpoints.1."+path, "."), "hunter2")
		e := &after.endpoints[1]
		*e = must(reader.readEndpoint(e.Endpoint, as[settings](as[[]any](as[settings](written)["endpoints"])[1])))
		if r := must(compareSides(before, after, "")); levelsOf(r) != "review" || strings.Contains(r.String(), "hunter") {
			t.Errorf("%s: %s", path, r)
		}
	}
}
