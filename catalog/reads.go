package catalog

import (
	"maps"
	"slices"
	"strconv"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// A read is a place where an expression names a member of an argument, or of args itself.
type read struct {
	name string
	// from lists the arguments that the member may be read from.
	from []*argument
	// banned is set if the expression only requires the member to be absent.
	banned bool
}

// An argument is a variable such as args, or a value at any depth inside it.
type argument struct {
	path  string // as in args.lines[*]
	shape shape
}

// readsOf follows one variable through an expression, and lists the members that it names.
func readsOf(e ast.Expr, variable *argument) []read {
	f := flow{reads: new([]read), bans: bansIn(e), variables: map[string]values{variable.path: {{argument: variable}}}}
	f.follow(e)
	return *f.reads
}

// bansIn returns the ids of the tests for presence that make e false whenever they are true.
func bansIn(e ast.Expr) []int64 {
	switch call := e.AsCall(); {
	case e.Kind() == ast.ComprehensionKind && e.AsComprehension().AccuInit().AsLiteral() == types.True: // all()
		return bansIn(e.AsComprehension().LoopStep())
	case call.FunctionName() == operators.LogicalAnd:
		return append(bansIn(call.Args()[0]), bansIn(call.Args()[1])...)
	case call.FunctionName() == operators.LogicalNot:
		if test := call.Args()[0]; test.AsSelect().IsTestOnly() || test.AsCall().FunctionName() == operators.In {
			return []int64{test.ID()}
		}
	}
	return nil
}

// A value is something that an expression may evaluate to: an argument, a string
// that is written in it, or a list or a map that it builds. Others are not followed.
type value struct {
	argument *argument
	text     *string
	elements values            // of a list, or of a map whose keys are computed
	members  map[string]values // of a map
}

// values are the alternatives for one expression.
type values []value

// A flow knows the values of the variables in scope, and collects the reads.
type flow struct {
	variables map[string]values
	bans      []int64
	reads     *[]read
}

func (f flow) follow(e ast.Expr) values {
	switch e.Kind() {
	case ast.IdentKind:
		return f.variables[e.AsIdent()]
	case ast.LiteralKind:
		if text, ok := e.AsLiteral().(types.String); ok {
			return values{{text: new(string(text))}}
		}
	case ast.SelectKind:
		return f.member(e, f.follow(e.AsSelect().Operand()), e.AsSelect().FieldName())
	case ast.ListKind:
		return values{{elements: slices.Concat(f.followEach(e.AsList().Elements())...)}}
	case ast.MapKind:
		return f.followMap(e.AsMap())
	case ast.CallKind:
		return f.followCall(e)
	case ast.ComprehensionKind:
		return f.followLoop(e.AsComprehension())
	default: // A catalog has no message types.
	}
	return nil
}

func (f flow) followEach(all []ast.Expr) []values {
	results := make([]values, len(all))
	for i, e := range all {
		results[i] = f.follow(e)
	}
	return results
}

func (f flow) followMap(e ast.MapExpr) values {
	built := value{members: map[string]values{}}
	for _, entry := range e.Entries() {
		keys, member := f.follow(entry.AsMapEntry().Key()).texts(), f.follow(entry.AsMapEntry().Value())
		for _, key := range keys {
			built.members[key] = member
		}
		if len(keys) == 0 {
			built.elements = append(built.elements, member...)
		}
	}
	return values{built}
}

func (f flow) followCall(e ast.Expr) values {
	call := e.AsCall()
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = append([]ast.Expr{call.Target()}, operands...)
	}
	in := f.followEach(operands)
	switch call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		if index, ok := operands[1].AsLiteral().(types.Int); ok && index >= 0 {
			return in[0].item(int(index))
		}
		if len(in[1].texts()) == 0 {
			return in[0].elements()
		}
		return f.members(e, in[0], in[1].texts())
	case operators.In:
		// In a list, this looks for an item.
		if !slices.ContainsFunc(in[1], func(v value) bool { return v.argument != nil && v.argument.shape.mayBe("array") }) {
			f.members(e, in[1], in[0].texts())
		}
	case operators.Conditional:
		return slices.Concat(in[1:]...)
	case operators.Add: // Joined lists keep their items, but joined strings are a new one.
		return slices.DeleteFunc(slices.Concat(in...), func(v value) bool { return v.text != nil })
	case "or", "orValue":
		return slices.Concat(in...)
	case "dyn", "value", "optional.of", "optional.ofNonZeroValue", "optional.unwrap", "unwrapOpt":
		return in[0]
	case "distinct", "reverse", "slice", "sort", "@sortByAssociatedKeys":
		return values{{elements: in[0].elements()}}
	case "first", "last":
		return in[0].elements()
	case "flatten":
		return values{{elements: in[0].leaves(maxFlattenDepth)}}
	case "cel.@mapInsert": // transformMap adds a key and a value, and transformMapEntry a map
		if len(in) == 3 {
			return append(slices.Clip(in[0]), value{elements: in[2]})
		}
		return slices.Concat(in...)
	}
	return nil
}

func (f flow) followLoop(loop ast.ComprehensionExpr) values {
	over, start := f.follow(loop.IterRange()), f.follow(loop.AccuInit())
	f.variables = maps.Clone(f.variables)
	if loop.HasIterVar2() {
		f.variables[loop.IterVar()], f.variables[loop.IterVar2()] = over.keys(), over.elements()
	} else {
		f.variables[loop.IterVar()] = append(over.keys(), over.items()...)
	}
	f.variables[loop.AccuVar()] = start
	f.variables[loop.AccuVar()] = slices.Concat(start, f.follow(loop.LoopStep()))
	return f.follow(loop.Result())
}

func (f flow) members(e ast.Expr, of values, names []string) (found values) {
	for _, name := range names {
		found = append(found, f.member(e, of, name)...)
	}
	return found
}

// member records that e reads a member, and returns the member's values.
func (f flow) member(e ast.Expr, of values, name string) (found values) {
	r := read{name: name, banned: slices.Contains(f.bans, e.ID())}
	for _, v := range of {
		if v.argument == nil {
			found = slices.Concat(found, v.members[name], v.elements)
			continue
		}
		r.from = append(r.from, v.argument)
		found = append(found, v.argument.inner("."+name, v.argument.shape.member(name)))
	}
	if len(r.from) > 0 {
		*f.reads = append(*f.reads, r)
	}
	return found
}

func (a *argument) inner(step string, s shape) value {
	return value{argument: &argument{a.path + step, s}}
}

// texts lists the strings that are written in the expression.
func (vs values) texts() (texts []string) {
	for _, v := range vs {
		if v.text != nil {
			texts = append(texts, *v.text)
		}
	}
	return texts
}

// keys lists the keys of the maps that are written in the expression.
func (vs values) keys() (keys values) {
	for _, v := range vs {
		for _, key := range slices.Sorted(maps.Keys(v.members)) {
			keys = append(keys, value{text: &key})
		}
	}
	return keys
}

func (vs values) item(i int) (found values) {
	for _, v := range vs {
		found = append(found, v.elements...)
		if v.argument != nil {
			found = append(found, v.argument.inner("["+strconv.Itoa(i)+"]", v.argument.shape.item(i)))
		}
	}
	return found
}

// items lists what the lists may hold.
func (vs values) items() (found values) {
	for _, v := range vs {
		found = append(found, v.elements...)
		if v.argument != nil && v.argument.shape.admitsType("array") {
			found = append(found, v.argument.inner("[*]", v.argument.shape.anyItem()))
		}
	}
	return found
}

// elements lists what the lists and the maps may hold.
func (vs values) elements() values {
	found := vs.items()
	for _, v := range vs {
		for _, key := range slices.Sorted(maps.Keys(v.members)) {
			found = append(found, v.members[key]...)
		}
		if v.argument != nil && v.argument.shape.admitsType("object") {
			found = append(found, v.argument.inner("[*]", v.argument.shape.anyMember()))
		}
	}
	return found
}

// maxFlattenDepth ends the descent into a list whose schema refers to itself.
const maxFlattenDepth = 8

// leaves lists the items at every depth, the deepest first.
func (vs values) leaves(depth int) values {
	items := vs.items()
	if depth == 0 {
		return items
	}
	lists := slices.DeleteFunc(slices.Clone(items), func(v value) bool { return v.argument != nil && !v.argument.shape.mayBe("array") })
	return append(lists.leaves(depth-1), items...)
}
