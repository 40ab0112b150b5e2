// Package fault has the errors that the host gives its tenants. Each has a code
// for programs, and a detail that tells a model what to change.
package fault

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// A Code is one way in which a call can fail. docs/host/errors.md lists them.
type Code string

// Errorf returns an error with this code.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{Code: c, Detail: fmt.Sprintf(format, args...)}
}

// An Error is safe to show to the tenant whose call caused it.
type Error struct {
	Code   Code   `json:"code"`
	Detail string `json:"detail"`
	// Fields are the code's own, such as the limit of quota_exceeded.
	Fields []Field `json:"fields,omitempty"`
	// Ran says that the call may have had an effect, so its idempotency key stays used.
	Ran bool `json:"ran,omitzero"`
	// Cause is for the operator's log, and is never shown.
	Cause error `json:"-"`
}

// A Field is one member of an error, beside its code and detail.
type Field struct {
	Name  string         `json:"name"`
	Value jsontext.Value `json:"value"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Detail }

func (e *Error) Unwrap() error { return e.Cause }

// With adds a field, and returns e. It panics on a value that JSON cannot hold.
func (e *Error) With(name string, value any) *Error {
	encoded, err := json.Marshal(value, mcpcore.Lenient...)
	if err != nil {
		panic(err)
	}
	e.Fields = append(e.Fields, Field{name, encoded})
	return e
}

// AtCapacity adds the fields of [ConcurrencyExceeded], and returns e. Scope is "tenant" or "host".
func (e *Error) AtCapacity(scope string, inFlight, limit int64, retryAfter time.Duration) *Error {
	return e.With("scope", scope).With("in_flight", inFlight).With("limit", limit).With("retry_after_ms", retryAfter.Milliseconds())
}

// CausedBy sets Cause, and returns e.
func (e *Error) CausedBy(cause error) *Error {
	e.Cause = cause
	return e
}

// AfterRunning sets Ran, and returns e.
func (e *Error) AfterRunning() *Error {
	e.Ran = true
	return e
}

// From returns the [Error] in err, or else an internal one that hides err's text. It is nil for nil.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok || err == nil {
		return known
	}
	return Internal.Errorf("the host failed, perhaps after the call had its effect; check before you repeat it, and give the operator this request's id").CausedBy(err).AfterRunning()
}

// Is reports whether err has a code.
func Is(err error, code Code) bool { return err != nil && From(err).Code == code }
