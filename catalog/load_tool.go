package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"mcpgate/internal/yamlfile"
)

func (l *loader) loadTool(n *yamlfile.Node) *Tool {
	t := &Tool{
		Name:         n.Get("name").Text(),
		Title:        n.Get("title").Text(),
		Description:  strings.TrimSpace(n.Get("description").Text()),
		Public:       n.Get("public").Bool(false),
		LowPriority:  n.Get("priority").Text() == "low",
		SecretResult: n.Get("secretResult").Bool(false),
		Timeout:      loadTimeout(n.Get("timeout"), l.timeout),
		guarded:      selection{keyArgument: {}},
	}
	if t.Description == "" {
		n.Get("description").Mistakef("description is blank: tell a model what the tool does and when to use it")
	}
	l.register(t, n.Get("name"))
	for _, alias := range n.Get("aliases").Items() {
		l.register(t, alias)
		t.Aliases = append(t.Aliases, alias.Text())
	}
	l.loadInput(t, n.Get("input"))
	t.loadSynonyms(n.Get("synonyms"))
	t.loadDefaults(n.Get("defaults"))
	l.loadAction(t, n)
	t.loadEffects(n)
	t.loadHints(n.Get("annotations"))
	l.loadGates(t, n)
	return t
}

func (t *Tool) loadSynonyms(synonyms *yamlfile.Node) {
	for _, n := range synonyms.Members() {
		switch {
		case t.schema == nil:
		case t.shape.declares(n.Key) || n.Key == keyArgument || n.Key == metaArgument:
			n.Mistakef("the synonym %q is an argument itself: write synonyms as {otherSpelling: argument}", n.Key)
		case !t.shape.declares(n.Text()):
			n.Mistakef("the synonym %q stands for %q, which is not in input.properties", n.Key, n.Text())
		}
		t.synonyms = append(t.synonyms, synonym{n.Key, n.Text()})
		t.guarded.at(n.Key)
	}
}

func (t *Tool) loadDefaults(defaults *yamlfile.Node) {
	t.defaults = object{}
	for _, n := range defaults.Members() {
		if t.schema != nil && !t.shape.declares(n.Key) {
			n.Mistakef("%q has a default, and is not in input.properties", n.Key)
		}
		value, wrong := tidy(n.Value(), t.shape.member(n.Key), nil)
		if wrong != nil {
			n.Mistakef("the default for %q misspells %q", n.Key, wrong.meant)
			continue
		}
		for _, f := range t.shape {
			if property := f.Properties[n.Key]; f.always && property != nil {
				n.Explain(property.Validate(value), "defaults", n.Key)
			}
		}
		t.defaults[n.Key] = value
	}
}

// loadAction reads what a call does: follow a route, or compute an answer.
func (l *loader) loadAction(t *Tool, n *yamlfile.Node) {
	switch route, answer := n.Get("route"), n.Get("answer"); {
	case route == nil && answer == nil:
		n.Mistakef("the tool %q needs a route, such as GET /products, or an answer", t.Name)
	case route != nil && answer != nil:
		answer.Mistakef("a tool has a route or an answer: remove one")
	case route != nil:
		t.loadRoute(n)
	default:
		t.answer = l.expression(answer)
		for _, field := range []string{"query", "headers", "body", "bodyArgument", "contentType", "rename", "styles"} {
			n.Get(field).Mistakef("a tool with an answer sends no request: remove %s", field)
		}
		if n.Get("write").Bool(false) {
			n.Get("write").Mistakef("a tool with an answer cannot write: remove write")
		}
	}
}

func (t *Tool) loadEffects(n *yamlfile.Node) {
	t.Write = n.Get("write").Bool(t.route != nil && !t.route.safe())
	usual := IdempotencyNone
	if t.Write {
		usual = IdempotencyOptional
	}
	t.Idempotency = cmp.Or(Idempotency(n.Get("idempotency").Text()), usual)
	if understood := t.route != nil || t.Local(); understood && !t.Write && t.Idempotency != IdempotencyNone {
		n.Get("idempotency").Mistakef("only a write takes an idempotency key: remove idempotency, or set write: true")
	}
}

// loadGates reads who may call, with what, and how often.
func (l *loader) loadGates(t *Tool, n *yamlfile.Node) {
	for _, id := range l.identities {
		if !t.shape.declares(id.argument) {
			t.identities = append(t.identities, id)
			t.guarded.at(id.argument)
		}
	}
	for _, gate := range []string{"access", "scopes"} {
		if t.Public && len(n.Get(gate).Items()) > 0 {
			n.Get(gate).Mistakef("a public tool is open to all: remove %s or public", gate)
		}
	}
	for _, scope := range n.Get("scopes").Items() {
		t.Scopes = append(t.Scopes, scope.Text())
	}
	for _, name := range n.Get("access").Items() {
		r, known := l.access[name.Text()]
		if !known {
			name.Mistakef("no access rule is named %q: the catalog's access section has %s",
				name.Text(), cmp.Or(strings.Join(slices.Sorted(maps.Keys(l.access)), ", "), "none"))
		}
		t.Access, t.access = append(t.Access, name.Text()), append(t.access, r)
	}
	for _, item := range n.Get("rules").Items() {
		if require := l.expression(item.Get("require")); require != nil {
			t.rules = append(t.rules, loadRule(item, require, "validation_failed"))
			t.guarded.merge(require.reads["args"])
		}
	}
	for _, item := range n.Get("quotas").Items() {
		rate, err := ParseRate(item.Get("rate").Text())
		if err != nil {
			item.Get("rate").Mistakef("%v", err)
		}
		t.Quotas = append(t.Quotas, Quota{Scope(item.Get("per").Text()), rate})
	}
}
