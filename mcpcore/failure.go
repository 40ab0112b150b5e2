package mcpcore

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// codeKenwea is the code of every refusal in Kenwea's form.
	codeKenwea = -32000
	// codeRefused is the code of a refusal that a stock client cannot get as a
	// result. It lies outside the range that JSON-RPC and MCP keep for themselves.
	codeRefused = -31000
)

// failure is the text of an isError result, and the data of a JSON-RPC error.
type failure struct {
	Error             string    `json:"error"`
	Detail            string    `json:"detail"`
	RequestID         string    `json:"requestId"`
	RetryAfterSeconds int       `json:"retryAfterSeconds,omitzero"`
	Supported         []Version `json:"supported,omitzero"`
	Requested         Version   `json:"requested,omitzero"`
}

type rpcError struct {
	Code    int     `json:"code"`
	Message string  `json:"message"`
	Data    failure `json:"data"`
}

// Fail renders an error in the form that the caller can see.
func (r *Replier) Fail(err *Error) Reply {
	data := failure{
		Error: err.Name, Detail: err.Detail, RequestID: r.RequestID,
		RetryAfterSeconds: int((err.RetryAfter + time.Second - 1) / time.Second),
	}
	if err.Kind == UnsupportedVersion {
		data.Supported, data.Requested = Versions, err.requested
	}
	reply := r.fail(err, data)
	if data.RetryAfterSeconds > 0 {
		reply.Headers.Add("retry-after", strconv.Itoa(data.RetryAfterSeconds))
	}
	if reply.Status == http.StatusUnauthorized || err.Challenge != "" {
		reply.Headers.Add("www-authenticate", cmp.Or(err.Challenge, "Bearer"))
	}
	return reply
}

func (r *Replier) fail(err *Error, data failure) Reply {
	// The SDKs show an error's message and drop its data, so the message has the detail.
	switch {
	case r.Form != StandardClient && err.Kind == InvalidToolCall:
		return r.rpcError(http.StatusBadRequest, rpcError{codeKenwea, err.Name, data})
	case r.Version.Modern() && err.Kind == MethodNotFound:
		return r.rpcError(http.StatusNotFound, rpcError{err.Code, err.Detail, data})
	case err.Code != 0:
		return r.rpcError(err.Status, rpcError{err.Code, err.Detail, data})
	case r.Form != StandardClient:
		return r.rpcError(err.Status, rpcError{codeKenwea, err.Name, data})
	case err.Kind == InvalidSession: // the status that tells a client to initialize again
		return r.rpcError(http.StatusNotFound, rpcError{codeRefused, err.Error(), data})
	case err.BlamesCredential() || r.ID == nil:
		return r.rpcError(err.Status, rpcError{codeRefused, err.Error(), data})
	case !r.ToolCall:
		return r.rpcError(http.StatusOK, rpcError{codeRefused, err.Error(), data})
	}
	return r.toolError(marshal(data))
}

func (r *Replier) rpcError(status int, e rpcError) Reply {
	return JSON(status, marshal(struct {
		JSONRPC string         `json:"jsonrpc"`
		ID      jsontext.Value `json:"id,omitzero"`
		Error   rpcError       `json:"error"`
	}{"2.0", r.ID, e}))
}
