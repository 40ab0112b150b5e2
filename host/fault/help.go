package fault

import (
	"cmp"
	"slices"
)

// Help explains a code. The pages under /help and docs/host/errors.md are made from it.
// In its text, `backquotes` mark a name.
type Help struct {
	Code                Code
	Meaning, Cause, Fix string
	// Fields lists the code's own, if it has any. A ? marks one that may be absent.
	Fields string
}

var helps []Help

// define is the only way to make a code, so that each has a page.
func define(code Code, help Help) Code {
	help.Code = code
	helps = append(helps, help)
	return code
}

// All returns the help of every code, in alphabetical order.
func All() []Help {
	return slices.SortedFunc(slices.Values(helps), func(a, b Help) int { return cmp.Compare(a.Code, b.Code) })
}
