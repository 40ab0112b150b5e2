package catalog

import (
	"maps"
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// A selection is the tree of names that expressions read below some value.
// List indexes are skipped: args.images[0].url is args, images, url.
type selection map[string]selection

func (s selection) at(name string) selection {
	if s[name] == nil {
		s[name] = selection{}
	}
	return s[name]
}

func (s selection) merge(other selection) {
	for name, below := range other {
		s.at(name).merge(below)
	}
}

// selectionsOf finds what an expression reads, under the name of each variable.
func selectionsOf(e ast.Expr) selection {
	variables := selection{}
	scope{variables: variables}.trace(e)
	return variables
}

// A scope knows which parts of the variables each loop variable may hold.
type scope struct {
	variables selection
	loops     map[string][]selection
}

// trace records what e selects, and returns the selections that its value may come from.
func (s scope) trace(e ast.Expr) []selection {
	switch e.Kind() {
	case ast.IdentKind:
		if sources, bound := s.loops[e.AsIdent()]; bound {
			return sources
		}
		return []selection{s.variables.at(e.AsIdent())}
	case ast.SelectKind:
		return selectFrom(s.trace(e.AsSelect().Operand()), e.AsSelect().FieldName())
	case ast.CallKind:
		return s.traceCall(e.AsCall())
	case ast.ListKind:
		return s.traceAll(e.AsList().Elements()...)
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			s.traceAll(entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		inner := scope{s.variables, map[string][]selection{}}
		maps.Copy(inner.loops, s.loops)
		items := s.trace(loop.IterRange())
		inner.loops[loop.IterVar()], inner.loops[loop.IterVar2()] = items, items
		inner.loops[loop.AccuVar()] = s.trace(loop.AccuInit())
		return inner.traceAll(loop.LoopStep(), loop.Result())
	default: // a literal reads nothing
	}
	return nil
}

func (s scope) traceCall(call ast.CallExpr) []selection {
	args := call.Args()
	switch call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		if name, ok := args[1].AsLiteral().(types.String); ok {
			return selectFrom(s.trace(args[0]), string(name))
		}
		s.trace(args[1])
		return s.trace(args[0])
	case operators.In:
		if name, ok := args[0].AsLiteral().(types.String); ok {
			return selectFrom(s.trace(args[1]), string(name))
		}
	case operators.Conditional:
		s.trace(args[0])
		return s.traceAll(args[1:]...)
	}
	if call.IsMemberFunction() {
		args = append(slices.Clip(args), call.Target())
	}
	return s.traceAll(args...)
}

func (s scope) traceAll(all ...ast.Expr) []selection {
	var sources []selection
	for _, e := range all {
		sources = append(sources, s.trace(e)...)
	}
	return sources
}

func selectFrom(sources []selection, name string) []selection {
	selected := make([]selection, len(sources))
	for i, source := range sources {
		selected[i] = source.at(name)
	}
	return selected
}
