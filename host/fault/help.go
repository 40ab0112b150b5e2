package fault

// Help explains a code. The pages under /help and the manual's list of errors are made from it.
type Help struct {
	Code                Code
	Meaning, Cause, Fix string
}

var helps []Help

// define is the only way to make a code, so that each has a page.
func define(code Code, help Help) Code {
	help.Code = code
	helps = append(helps, help)
	return code
}

// All returns the help of every code.
func All() []Help { return helps }
