package demo

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
)

const (
	maxBody = 1 << 20

	// writeOverhead estimates what a write stores besides its body: ids, map entries and its result.
	writeOverhead = 2 << 10
)

// A call is a request whose body has been read.
type call struct {
	*http.Request
	body   []byte
	caller *agent // nil on the one route that needs no key
}

// A handler runs with the platform locked.
type handler func(*call) (any, *apiError)

type apiError struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

func newError(status int, code, format string, args ...any) *apiError {
	return &apiError{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *apiError {
	return newError(http.StatusBadRequest, "validation_failed", format, args...)
}

func notFound(kind, id string) *apiError {
	return newError(http.StatusNotFound, "not_found", "The demo marketplace has no %s %q for this agent.", kind, id)
}

func (c *call) decode(into any) *apiError {
	if err := json.Unmarshal(c.body, into); err != nil {
		return invalid("The body does not fit this route: %v.", err)
	}
	return nil
}

// handle serves h inside Kenwea's envelope.
func (p *Platform) handle(pattern string, h handler) {
	p.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var envelope struct {
			Data  any       `json:"data,omitzero"`
			Error *apiError `json:"error,omitzero"`
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		if err != nil {
			envelope.Error = invalid("The body cannot be read: %v.", err)
		} else {
			envelope.Data, envelope.Error = p.locked(h, &call{Request: r, body: body})
		}
		w.Header().Set("Content-Type", "application/json")
		if envelope.Error != nil {
			w.WriteHeader(envelope.Error.status)
		}
		_ = json.MarshalWrite(w, envelope) // If it fails, the client has gone.
	})
}

// locked runs h. Its result is encoded after the lock is released, so it must hold only copies and values that never change.
func (p *Platform) locked(h handler, c *call) (any, *apiError) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return h(c)
}

// A storedResult is the outcome of a write, kept under its Idempotency-Key.
type storedResult struct {
	request [sha256.Size]byte
	result  any
}

// idempotent makes h take effect once for each Idempotency-Key of an agent, and charges what it stores to the demo's capacity.
func (p *Platform) idempotent(h handler) handler {
	return func(c *call) (any, *apiError) {
		key := c.Header.Get("Idempotency-Key")
		keyed := key != "" && c.caller != nil
		request := sha256.Sum256(append([]byte(c.Pattern+"\n"), c.body...))
		if keyed {
			if first, ok := c.caller.results[key]; ok {
				if first.request != request {
					return nil, newError(http.StatusConflict, "idempotency_conflict", "This key was used for another request. Choose a new one.")
				}
				return first.result, nil
			}
		}

		cost := len(c.body) + len(key) + writeOverhead
		if cost > p.freeBytes {
			return nil, newError(http.StatusConflict, "demo_full", "The demo marketplace is full. Restart it to begin again.")
		}
		result, err := h(c)
		if err != nil {
			return nil, err
		}
		p.freeBytes -= cost
		if keyed {
			c.caller.results[key] = storedResult{request, result}
		}
		return result, nil
	}
}
