package catalog

import (
	"cel.dev/cel-go/cel"
	"google.golang.org/protobuf/proto"
)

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
