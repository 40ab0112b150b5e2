package runner

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/fault"
	"mcpgate/host/runner/wire"
	"mcpgate/internal/printable"
)

// The tenant's code shares a process with the worker's loop, so it can send anything. This file checks what arrives.

const (
	// maxDepth leaves room for the envelopes around a value, in every parser on its way to the client.
	maxDepth       = 100
	maxDetailBytes = 4 << 10
	maxFields      = 8
	maxFieldBytes  = 32 << 10
)

// violation ends a worker that has sent what its loop never would.
func (w *worker) violation() *fault.Error {
	w.end(endedProtocol)
	return fault.ToolOutputInvalid.Errorf("the worker sent a message that is not the answer to this call; "+
		"return the result from main, nest it at most %d deep, and leave descriptor 3 alone", maxDepth)
}

func checkResult(value jsontext.Value) error {
	if len(value) > wire.MaxValue {
		return wire.TooLarge(len(value))
	}
	if err := checkJSON(value); err != nil {
		return fault.ToolOutputInvalid.Errorf("the contents of the result %v", err)
	}
	return nil
}

// checkJSON returns the end of a sentence with a plural subject.
func checkJSON(value jsontext.Value) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value))
	for {
		switch _, err := decoder.ReadToken(); {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return errors.New("have a key twice; make every key a different string")
		case err != nil:
			return errors.New("are not JSON in UTF-8; use only valid text")
		case decoder.StackDepth() > maxDepth:
			return fmt.Errorf("are nested more than %d deep; flatten them", maxDepth)
		case decoder.StackDepth() == 0:
			return nil
		}
	}
}

// acceptFailure rebuilds a worker's error from the parts that it may choose.
func (w *worker) acceptFailure(claimed *fault.Error, codes []fault.Code) *fault.Error {
	if claimed == nil || !slices.Contains(codes, claimed.Code) {
		return w.violation()
	}
	switch claimed.Code {
	case fault.ToolOOM:
		w.end(endedMemory)
	case fault.ToolTimeout:
		w.end(endedTime)
	}
	failure := claimed.Code.Errorf("%s", printable.Cut(strings.ToValidUTF8(claimed.Detail, "?"), maxDetailBytes))
	taken := []string{"error", "detail", "help_url", "incident"} // the members that stand beside the fields
	for _, field := range claimed.Fields {
		if len(failure.Fields) < maxFields && isName(field.Name) && !slices.Contains(taken, field.Name) &&
			len(field.Value) <= maxFieldBytes && checkJSON(field.Value) == nil {
			failure.Fields, taken = append(failure.Fields, field), append(taken, field.Name)
		}
	}
	return failure
}

// isName is true of what may name an operation or a field.
func isName(text string) bool {
	return text != "" && len(text) <= 64 && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789_.") == ""
}
