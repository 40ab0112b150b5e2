package runner

import (
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/fault"
)

// The host and the runner exchange lines of JSON. A connection carries one request at a time, which ends with a reply
// that is done. The host cancels a request by closing its half of the connection, and still gets that reply.

// maxLine bounds a line between the host and the runner.
const maxLine = 17 << 20

type method string

const (
	methodCheck   method = "check"
	methodInspect method = "inspect"
	methodLock    method = "lock"
	methodCall    method = "call"
	methodStats   method = "stats"
	methodTenants method = "tenants"
	methodEvict   method = "evict"
	// methodAnswer is not a request of its own: it answers an operation of the call under way.
	methodAnswer method = "answer"
)

type request struct {
	Method       method         `json:"method"`
	Program      *Program       `json:"program,omitzero"`
	Requirements []string       `json:"requirements,omitzero"`
	Forbidden    []string       `json:"forbidden,omitzero"`
	Timeout      int64          `json:"timeout,omitzero"` // in nanoseconds
	Value        jsontext.Value `json:"value,omitzero"`
	Error        *fault.Error   `json:"error,omitzero"`
}

// A reply that is neither done nor an operation says that the program is about to run.
type reply struct {
	Done      bool           `json:"done,omitzero"`
	Operation string         `json:"operation,omitzero"`
	Value     jsontext.Value `json:"value,omitzero"`
	Output    string         `json:"output,omitzero"`
	CPU       int64          `json:"cpu,omitzero"` // in nanoseconds
	Error     *fault.Error   `json:"error,omitzero"`
}
