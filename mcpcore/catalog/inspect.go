package catalog

import (
	"cel.dev/cel-go/cel"
	"google.golang.org/protobuf/proto"
)

// BuiltinSource is the text of a catalog that [Builtin] has loaded.
func BuiltinSource(name string) ([]byte, error) {
	return builtins.ReadFile("builtin/" + name + ".yaml")
}

// PortableName is the other spelling under which a name or an alias can be called.
func PortableName(name string) string { return portableName(name) }

// IdentityArguments names the arguments of this tool that may only name the caller.
func (t *Tool) IdentityArguments() (names []string) {
	for _, id := range t.identities {
		names = append(names, id.argument)
	}
	return names
}

// SameExpression reports whether two texts of CEL differ at most in layout and comments.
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
