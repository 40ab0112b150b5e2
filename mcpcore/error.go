package mcpcore

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// A Kind is one way in which a request can fail. docs/errors.md lists them.
type Kind struct {
	// Name is what programs branch on.
	Name string
	// Status is the HTTP status, in the forms of error that show one.
	Status int
	// Code is set when the protocol itself was broken, and is the code that
	// JSON-RPC or MCP gives that mistake.
	Code int
}

// Mistakes in the protocol.
var (
	ParseError           = Kind{"parse_error", http.StatusBadRequest, -32700}
	InvalidRequest       = Kind{"invalid_request", http.StatusBadRequest, -32600}
	RequestTooLarge      = Kind{"request_too_large", http.StatusRequestEntityTooLarge, -32600}
	UnsupportedMediaType = Kind{"unsupported_media_type", http.StatusUnsupportedMediaType, -32600}
	MethodNotFound       = Kind{"method_not_found", http.StatusOK, -32601}
	InvalidParams        = Kind{"invalid_params", http.StatusOK, -32602}
	InvalidToolCall      = Kind{"invalid_tool_call", http.StatusOK, -32602}
	UnknownTool          = Kind{"unknown_tool", http.StatusOK, -32602}
	MissingMeta          = Kind{"missing_meta", http.StatusBadRequest, -32602}
	InternalError        = Kind{"internal_error", http.StatusOK, -32603}
	HeaderMismatch       = Kind{"header_mismatch", http.StatusBadRequest, -32020}
	UnsupportedVersion   = Kind{"unsupported_version", http.StatusBadRequest, -32022}
)

// Refusals of a well-formed request, and failures of the upstream.
var (
	ValidationFailed       = Kind{Name: "validation_failed", Status: http.StatusBadRequest}
	IdempotencyRequired    = Kind{Name: "idempotency_required", Status: http.StatusBadRequest}
	Unauthorized           = Kind{Name: "unauthorized", Status: http.StatusUnauthorized}
	RevokedKey             = Kind{Name: "revoked_key", Status: http.StatusUnauthorized}
	InvalidSession         = Kind{Name: "invalid_session", Status: http.StatusUnauthorized}
	AuthorizationRequired  = Kind{Name: "authorization_required", Status: http.StatusUnauthorized}
	InsufficientScope      = Kind{Name: "insufficient_scope", Status: http.StatusForbidden}
	OriginRejected         = Kind{Name: "origin_rejected", Status: http.StatusForbidden}
	ActorConfusion         = Kind{Name: "actor_confusion_rejected", Status: http.StatusForbidden}
	NotFound               = Kind{Name: "not_found", Status: http.StatusNotFound}
	MethodNotAllowed       = Kind{Name: "method_not_allowed", Status: http.StatusMethodNotAllowed}
	IdempotencyConflict    = Kind{Name: "idempotency_conflict", Status: http.StatusConflict}
	IdempotencyInProgress  = Kind{Name: "idempotency_in_progress", Status: http.StatusConflict}
	AlreadyDone            = Kind{Name: "already_done", Status: http.StatusConflict}
	RateLimited            = Kind{Name: "rate_limited", Status: http.StatusTooManyRequests}
	UpstreamUnavailable    = Kind{Name: "platform_api_unavailable", Status: http.StatusBadGateway}
	OutcomeUnknown         = Kind{Name: "outcome_unknown", Status: http.StatusBadGateway}
	ResultTooLarge         = Kind{Name: "result_too_large", Status: http.StatusBadGateway}
	Shed                   = Kind{Name: "backpressure_shed", Status: http.StatusServiceUnavailable}
	IdempotencyUnavailable = Kind{Name: "idempotency_unavailable", Status: http.StatusServiceUnavailable}
	StateUnavailable       = Kind{Name: "state_unavailable", Status: http.StatusServiceUnavailable}
)

// An Error is a failure as the caller will learn of it. Functions return the
// concrete type, so that nothing meant for a log can reach the wire.
type Error struct {
	Kind
	// Detail names the cause, and says what to do about it.
	Detail string
	// RetryAfter is set where waiting helps.
	RetryAfter time.Duration
	// Challenge says how to authenticate, where a plain Bearer does not.
	Challenge string

	requested Version // the version that was refused
}

// Errorf returns an error of this kind.
func (k Kind) Errorf(format string, args ...any) *Error {
	return &Error{Kind: k, Detail: fmt.Sprintf(format, args...)}
}

// After sets the time to wait before another try, and returns e.
func (e *Error) After(wait time.Duration) *Error {
	e.RetryAfter = wait
	return e
}

// Challenging sets the WWW-Authenticate header, and returns e.
func (e *Error) Challenging(challenge string) *Error {
	e.Challenge = challenge
	return e
}

// BlamesCredential reports whether another credential could help. Clients act
// on that only when they see it in the HTTP status.
func (e *Error) BlamesCredential() bool {
	return e != nil && (e.Status == http.StatusUnauthorized || e.Challenge != "")
}

func (e *Error) Error() string { return e.Name + ": " + e.Detail }

// Quote prepares a caller's text for a detail: quoted, and cut short so that
// an error is never as large as the request that caused it.
func Quote(text string) string {
	const most = 256
	if len(text) > most {
		return strconv.Quote(text[:most]) + "..."
	}
	return strconv.Quote(text)
}
