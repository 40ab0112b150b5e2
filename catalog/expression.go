package catalog

import (
	"fmt"
	"math"
	"strconv"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/proto"

	"mcpgate/internal/jsontree"
)

// maxCost limits an evaluation, in CEL's units of about one operation.
const maxCost = 1_000_000

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return newEnvironment(
		cel.Variable("actor", cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable("policy", cel.MapType(cel.StringType, cel.BoolType)),
		cel.Variable("args", cel.MapType(cel.StringType, cel.DynType)),
	)
})

func newEnvironment(variables ...cel.EnvOption) (*cel.Env, error) {
	return cel.NewEnv(append(variables,
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true),
		ext.Strings(), ext.Lists(), ext.Math(), ext.TwoVarComprehensions(),
		cel.Function("sum", cel.Overload("sum_list", []*cel.Type{cel.ListType(cel.DynType)}, cel.IntType, cel.UnaryBinding(sum))),
	)...)
}

// sum adds a list of ints. Another type, or an overflow, is an error.
func sum(list ref.Val) ref.Val {
	var total ref.Val = types.IntZero
	for items := list.(traits.Lister).Iterator(); items.HasNext() == types.True && !types.IsError(total); {
		total = total.(types.Int).Add(items.Next())
	}
	return total
}

func sumCost(args []ref.Val, _ ref.Val) *uint64 {
	list, ok := args[0].(traits.Sizer)
	if !ok {
		return nil
	}
	return new(uint64(list.Size().(types.Int)))
}

// An expression is compiled CEL.
type expression struct {
	program cel.Program
	result  *cel.Type
	tree    ast.Expr
	reads   selection // by variable
	loops   bool      // over a list, or over a text with a pattern
}

func compileExpression(source string) (*expression, error) { return compileIn(environment, source) }

func compileIn(environment func() (*cel.Env, error), source string) (*expression, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	tree, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("%s, at column %d", first.Message, first.Location.Column()+1)
	}
	program, err := env.Program(tree, cel.EvalOptions(cel.OptOptimize),
		cel.CostLimit(maxCost), cel.CostTrackerOptions(cost.OverloadTracker("sum_list", sumCost)))
	if err != nil {
		return nil, err
	}
	root := tree.NativeRep().Expr()
	compiled := &expression{program: program, result: tree.OutputType(), tree: root, reads: selectionsOf(root)}
	ast.PreOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		compiled.loops = compiled.loops || e.Kind() == ast.ComprehensionKind || e.AsCall().FunctionName() == "matches"
	}))
	return compiled, nil
}

func (e *expression) mayBeBool() bool {
	return e.result.IsExactType(cel.BoolType) || e.result.IsExactType(cel.DynType)
}

func (e *expression) eval(args object, c Caller) (ref.Val, error) {
	value, _, err := e.program.Eval(&variables{args, c})
	return value, err
}

// variables are what an expression can read, as a [cel.Activation].
type variables struct {
	args object
	Caller
}

func (*variables) Parent() cel.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case "actor":
		return v.actorVariable(), true
	case "policy":
		return v.Policy, true
	}
	return adapter{}.NativeToValue(v.args), name == "args"
}

func (e *expression) json(args object, c Caller) (any, error) {
	value, err := e.eval(args, c)
	if err != nil {
		return nil, err
	}
	return fromCEL(value)
}

// An adapter converts arguments to CEL values on access, without copying the tree.
type adapter struct{}

func (a adapter) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case object:
		return types.NewStringInterfaceMap(a, value)
	case []any:
		return types.NewDynamicList(a, value)
	case number:
		text := jsontree.Plain(value)
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return types.Int(whole)
		}
		if whole, err := strconv.ParseUint(text, 10, 64); err == nil {
			return types.Uint(whole)
		}
		nearest, _ := strconv.ParseFloat(text, 64) // out of range is an infinity, which still compares
		return types.Double(nearest)
	default:
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
}

// fromCEL turns a result into JSON. CEL's own conversion would write large
// integers as strings.
func fromCEL(value ref.Val) (any, error) {
	switch value := value.(type) {
	case types.Null:
		return nil, nil
	case types.String, types.Bool:
		return value.Value(), nil
	case types.Int, types.Uint:
		return number(fmt.Sprint(value.Value())), nil
	case types.Double:
		if math.IsInf(float64(value), 0) || math.IsNaN(float64(value)) {
			return nil, fmt.Errorf("%v is not a JSON number", value)
		}
		text, err := json.Marshal(float64(value))
		return number(text), err
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return fromCEL(value.GetValue())
	case traits.Mapper:
		return fromCELMap(value)
	case traits.Lister:
		items := []any{}
		for each := value.Iterator(); each.HasNext() == types.True; {
			item, err := fromCEL(each.Next())
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	default:
		return nil, fmt.Errorf("a %s is not JSON: convert it with string()", value.Type().TypeName())
	}
}

func fromCELMap(value traits.Mapper) (any, error) {
	if sent, ok := value.Value().(object); ok {
		return sent, nil // an object from the arguments, whose numbers stay as they were sent
	}
	members := object{}
	for keys := value.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		name, ok := key.(types.String)
		if !ok {
			return nil, fmt.Errorf("the key %v is not a string", key)
		}
		member, err := fromCEL(value.Get(key))
		if err != nil {
			return nil, err
		}
		members[string(name)] = member
	}
	return members, nil
}

// SameExpression reports whether two CEL expressions differ at most in layout and comments.
func SameExpression(a, b string) bool {
	if a == b {
		return true
	}
	first, second := syntaxOf(a), syntaxOf(b)
	return first != nil && proto.Equal(first, second)
}

func syntaxOf(source string) proto.Message {
	env, err := environment()
	if err != nil {
		return nil
	}
	tree, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil
	}
	parsed, err := cel.AstToParsedExpr(tree)
	if err != nil {
		return nil
	}
	return parsed.GetExpr()
}
