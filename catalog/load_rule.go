package catalog

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"

	"mcpgate/internal/yamlfile"
	"mcpgate/mcpcore"
)

// A Need is an attribute of the caller that an expression reads, and that an
// endpoint must therefore supply.
type Need struct {
	// Variable is "actor" or "policy".
	Variable, Attribute string
	Line                int
}

// expression compiles n. It returns nil after reporting a mistake.
func (l *loader) expression(n *yamlfile.Node) *expression {
	source := n.Text()
	e, compiled := l.expressions[source]
	if !compiled {
		var err error
		if e, err = compileExpression(source); err != nil {
			n.Mistakef("this is not valid CEL: %v", err)
			return nil
		}
		l.expressions[source] = e
	}
	for _, variable := range []string{"actor", "policy"} {
		for _, attribute := range slices.Sorted(maps.Keys(e.reads[variable])) {
			l.catalog.Needs = append(l.catalog.Needs, Need{variable, attribute, n.Line})
		}
	}
	return e
}

// callerExpression compiles an expression that is evaluated without arguments.
func (l *loader) callerExpression(n *yamlfile.Node, purpose string) *expression {
	e := l.expression(n)
	if e != nil && e.reads["args"] != nil {
		n.Mistakef("%s sees only actor and policy: check args in the tool's rules", purpose)
	}
	return e
}

func loadRule(n *yamlfile.Node, require *expression, usualError string) rule {
	source := n.Get("require")
	if require != nil && !require.result.IsExactType(cel.BoolType) && !require.result.IsExactType(cel.DynType) {
		source.Mistakef("require must be true or false, and this is of type %s: compare it with something", require.result)
	}
	refusal := mcpcore.Kind{Name: cmp.Or(n.Get("error").Text(), usualError), Status: http.StatusForbidden}
	if refusal.Name == mcpcore.ValidationFailed.Name {
		refusal = mcpcore.ValidationFailed
	}
	detail := cmp.Or(strings.TrimSpace(n.Get("detail").Text()), "the call must satisfy "+strings.TrimSpace(source.Text()))
	return rule{require, refusal, detail}
}
