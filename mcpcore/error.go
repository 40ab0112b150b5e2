package mcpcore

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Kind is one way in which a request can fail. docs/errors.md lists them.
type Kind struct {
	// Name is the stable identifier that client programs branch on.
	Name string
	// Status is the HTTP status, for the forms that report errors through it.
	Status int
	// Code is the code that JSON-RPC or MCP assigns to a protocol error. It is
	// zero for every other kind.
	Code int
}

// Protocol errors.
var (
	ParseError           = Kind{"parse_error", http.StatusBadRequest, -32700}
	InvalidRequest       = Kind{"invalid_request", http.StatusBadRequest, -32600}
	RequestTooLarge      = Kind{"request_too_large", http.StatusRequestEntityTooLarge, -32600}
	UnsupportedMediaType = Kind{"unsupported_media_type", http.StatusUnsupportedMediaType, -32600}
	MethodNotFound       = Kind{"method_not_found", http.StatusOK, -32601}
	InvalidParams        = Kind{"invalid_params", http.StatusOK, -32602}
	InvalidToolCall      = Kind{"invalid_tool_call", http.StatusOK, -32602}
	UnknownPrompt        = Kind{"unknown_prompt", http.StatusOK, -32602}
	UnknownResource      = Kind{"unknown_resource", http.StatusOK, -32602}
	UnknownTool          = Kind{"unknown_tool", http.StatusOK, -32602}
	MissingMeta          = Kind{"missing_meta", http.StatusBadRequest, -32602}
	InternalError        = Kind{"internal_error", http.StatusOK, -32603}
	HeaderMismatch       = Kind{"header_mismatch", http.StatusBadRequest, -32020}
	UnsupportedVersion   = Kind{"unsupported_version", http.StatusBadRequest, -32022}
	// UnknownURL is a NotFound that keeps its status in every form.
	UnknownURL = Kind{"not_found", http.StatusNotFound, codeRefused}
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
	Forbidden              = Kind{Name: "forbidden", Status: http.StatusForbidden}
	AuthConflict           = Kind{Name: "auth_conflict", Status: http.StatusForbidden}
	OriginRejected         = Kind{Name: "origin_rejected", Status: http.StatusForbidden}
	ActorConfusion         = Kind{Name: "actor_confusion_rejected", Status: http.StatusForbidden}
	ToolWithheld           = Kind{Name: "tool_withheld", Status: http.StatusForbidden}
	ApprovalRequired       = Kind{Name: "approval_required", Status: http.StatusForbidden}
	ApprovalDenied         = Kind{Name: "approval_denied", Status: http.StatusForbidden}
	NotFound               = Kind{Name: "not_found", Status: http.StatusNotFound}
	MethodNotAllowed       = Kind{Name: "method_not_allowed", Status: http.StatusMethodNotAllowed}
	IdempotencyConflict    = Kind{Name: "idempotency_conflict", Status: http.StatusConflict}
	IdempotencyInProgress  = Kind{Name: "idempotency_in_progress", Status: http.StatusConflict}
	AlreadyDone            = Kind{Name: "already_done", Status: http.StatusConflict}
	InputRequired          = Kind{Name: "input_required", Status: http.StatusConflict}
	RateLimited            = Kind{Name: "rate_limited", Status: http.StatusTooManyRequests}
	UpstreamUnavailable    = Kind{Name: "platform_api_unavailable", Status: http.StatusBadGateway}
	OutcomeUnknown         = Kind{Name: "outcome_unknown", Status: http.StatusBadGateway}
	ResultTooLarge         = Kind{Name: "result_too_large", Status: http.StatusBadGateway}
	ResultWithheld         = Kind{Name: "result_withheld", Status: http.StatusBadGateway}
	Shed                   = Kind{Name: "backpressure_shed", Status: http.StatusServiceUnavailable}
	IdempotencyUnavailable = Kind{Name: "idempotency_unavailable", Status: http.StatusServiceUnavailable}
	StateUnavailable       = Kind{Name: "state_unavailable", Status: http.StatusServiceUnavailable}
)

// An Error is a failure that is safe to send to the caller. Functions return
// this concrete type, so that an error meant for the log cannot reach the wire.
type Error struct {
	Kind
	// Detail names the cause, and says what to do about it.
	Detail string
	// RetryAfter is how long to wait before a retry, or zero if waiting does not help.
	RetryAfter time.Duration
	// Challenge is the WWW-Authenticate header. If it is empty, a 401 gets "Bearer".
	Challenge string
	// ApprovalURL is the page on which a person can approve the call.
	ApprovalURL string
	// Data, if set, is the data of another server's JSON-RPC error, which is sent in place of the gateway's.
	Data jsontext.Value
	// Fields, if set, is an object whose members are sent beside the gateway's own. None may have the name of one of those.
	Fields jsontext.Value
	// Cause is for the server's log, and is never sent.
	Cause error

	requested Version // the version that an UnsupportedVersion error refused
}

// Errorf returns an error of this kind.
func (k Kind) Errorf(format string, args ...any) *Error {
	return &Error{Kind: k, Detail: fmt.Sprintf(format, args...)}
}

// After sets RetryAfter, and returns e.
func (e *Error) After(wait time.Duration) *Error {
	e.RetryAfter = wait
	return e
}

// Challenging sets Challenge, and returns e.
func (e *Error) Challenging(challenge string) *Error {
	e.Challenge = challenge
	return e
}

// CausedBy sets Cause, and returns e.
func (e *Error) CausedBy(cause error) *Error {
	e.Cause = cause
	return e
}

// BlamesCredential reports whether the request might succeed with another
// credential. It is false for a nil error. Clients reauthenticate only when the
// HTTP status says so, so these errors keep their status in every form.
func (e *Error) BlamesCredential() bool {
	return e != nil && (e.Status == http.StatusUnauthorized || e.Challenge != "")
}

func (e *Error) Error() string { return e.Name + ": " + e.Detail }

// Quote quotes a caller's text for use in an error's detail. It truncates long
// text, so that an error is never as large as the request that caused it.
func Quote(text string) string {
	const limit = 256
	if len(text) > limit {
		return strconv.Quote(text[:limit]) + "..."
	}
	return strconv.Quote(text)
}

const (
	// codeKenwea is the code of every refusal in Kenwea's form.
	codeKenwea = -32000
	// codeRefused is the code of a refusal that a standard client cannot get as a
	// tool result. It lies outside the ranges that JSON-RPC and MCP reserve.
	codeRefused = -31000
)

// errorData is the text of an isError result, and the data of a JSON-RPC error.
type errorData struct {
	Error             string         `json:"error"`
	Detail            string         `json:"detail"`
	RequestID         string         `json:"requestId"`
	RetryAfterSeconds int            `json:"retryAfterSeconds,omitzero"`
	ApprovalURL       string         `json:"approvalUrl,omitzero"`
	Supported         []Version      `json:"supported,omitzero"`
	Requested         Version        `json:"requested,omitzero"`
	Fields            jsontext.Value `json:",embed"` //nolint:staticcheck // it knows only the options of encoding/json
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data"` // an errorData, or [Error.Data]
}

// The codes of another server's errors that depend on the client's version.
const (
	codeResourceNotFound  = -32002 // legacy only
	codeURLElicitation    = -32042 // legacy only
	codeMissingCapability = -32021 // modern only
)

// ServerError returns the error that passes on a JSON-RPC error of another MCP server.
func ServerError(code int, message string, data jsontext.Value) *Error {
	return &Error{Kind: Kind{serverErrorName, http.StatusOK, cmp.Or(code, InternalError.Code)}, Detail: message, Data: data}
}

const serverErrorName = "server_error"

// inVersion gives a [ServerError] the code and the status that a version defines for it.
func (k Kind) inVersion(v Version) Kind {
	switch {
	case !v.Modern():
	case k.Code == codeResourceNotFound:
		k.Code = InvalidParams.Code
	case k.Code == codeURLElicitation:
		k.Code = codeRefused
	case k.Code == codeMissingCapability:
		k.Status = http.StatusBadRequest
	}
	return k
}

// Fail renders an error in the caller's [Form].
func (r *Replier) Fail(err *Error) Reply {
	data := errorData{
		Error: err.Name, Detail: err.Detail, RequestID: r.RequestID, ApprovalURL: err.ApprovalURL, Fields: err.Fields,
		RetryAfterSeconds: int((err.RetryAfter + time.Second - 1) / time.Second),
	}
	if err.Kind == UnsupportedVersion {
		data.Supported, data.Requested = Versions, err.requested
	}
	reply := r.errorInForm(err, data)
	if data.RetryAfterSeconds > 0 {
		reply.Headers.Add("retry-after", strconv.Itoa(data.RetryAfterSeconds))
	}
	if reply.Status == http.StatusUnauthorized || err.Challenge != "" {
		reply.Headers.Add("www-authenticate", cmp.Or(err.Challenge, "Bearer"))
	}
	return reply
}

func (r *Replier) errorInForm(err *Error, data errorData) Reply {
	// The SDKs show an error's message and drop its data, so the message has the detail.
	switch {
	case r.Form != StandardClient && err.Kind == InvalidToolCall:
		return r.rpcError(http.StatusBadRequest, rpcError{codeKenwea, err.Name, data})
	case r.Version.Modern() && err.Kind == MethodNotFound:
		return r.rpcError(http.StatusNotFound, rpcError{err.Code, err.Detail, data})
	case err.Code != 0:
		kind := err.inVersion(r.Version)
		failure := rpcError{kind.Code, err.Detail, data}
		if err.Data != nil {
			failure.Data = err.Data
		}
		return r.rpcError(kind.Status, failure)
	case r.Form != StandardClient:
		return r.rpcError(err.Status, rpcError{codeKenwea, err.Name, data})
	case err.Kind == InvalidSession: // the status that tells a client to initialize again
		return r.rpcError(http.StatusNotFound, rpcError{codeRefused, err.Error(), data})
	case err.BlamesCredential() || r.ID == nil:
		return r.rpcError(err.Status, rpcError{codeRefused, err.Error(), data})
	case !r.ToolCall:
		return r.rpcError(http.StatusOK, rpcError{codeRefused, err.Error(), data})
	}
	return r.ToolError(marshal(data))
}

func (r *Replier) rpcError(status int, e rpcError) Reply {
	return JSON(status, marshal(struct {
		JSONRPC string         `json:"jsonrpc"`
		ID      jsontext.Value `json:"id,omitzero"`
		Error   rpcError       `json:"error"`
	}{"2.0", r.ID, e}))
}
