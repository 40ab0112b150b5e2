package catalog

import (
	"fmt"

	"cel.dev/cel-go/common/types"

	"mcpgate/catalog/redact"
)

// A Condition is a CEL rule over actor and policy.
type Condition struct {
	Text string

	compiled *expression
}

// NewCondition compiles a condition.
func NewCondition(text string) (*Condition, error) {
	e, err := compileExpression(text)
	switch {
	case err != nil:
		return nil, fmt.Errorf("this is not valid CEL: %w", err)
	case e.reads["args"] != nil:
		return nil, errReadsArgs
	case !e.mayBeBool():
		return nil, errNotBool(e)
	}
	return &Condition{text, e}, nil
}

// Holds reports whether a caller satisfies the condition. It fails if the
// condition cannot be evaluated, as when the caller lacks an attribute.
func (c *Condition) Holds(caller Caller) (bool, error) {
	value, err := c.compiled.eval(nil, caller)
	if err != nil {
		return false, err
	}
	verdict, ok := value.(types.Bool)
	if !ok {
		return false, fmt.Errorf("its value is a %s, not true or false", value.Type().TypeName())
	}
	return bool(verdict), nil
}

// admits is true for a nil condition, and false for one that cannot be evaluated.
func (c *Condition) admits(caller Caller) bool {
	if c == nil {
		return true
	}
	holds, _ := c.Holds(caller)
	return holds
}

// Attributes lists what the condition reads about the caller.
func (c *Condition) Attributes() []Attribute { return c.compiled.attributes() }

// A Filter takes fields out of a tool's results, for some callers or for all.
type Filter struct {
	Hide, Keep []*redact.Path
	// When and Unless are nil if they are not set.
	When, Unless *Condition
}

// AppliesTo reports whether a caller's results are filtered. They are if a condition cannot be evaluated.
func (f Filter) AppliesTo(caller Caller) bool {
	is := func(c *Condition, verdict bool) bool {
		if c == nil {
			return false
		}
		holds, err := c.Holds(caller)
		return err == nil && holds == verdict
	}
	return !is(f.When, false) && !is(f.Unless, true)
}
