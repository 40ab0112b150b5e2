package host

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/host/tenant"
	"mcpgate/mcpcore"
)

const instructions = "Publish a tool of your own with one call, and call it at once; it outlives this conversation. " +
	"Start with host.quickstart, which gives a working example and the limits. " +
	"If a tool's schema has tenant_key, pass your key in it on every call. "

// A request is what the gate says about the client.
type request struct {
	caller api.Caller
	key    string
	place  tenant.Place
	// vouched is set in place of key on an endpoint that has another way to authenticate.
	vouched tenant.GatewayCaller
}

func readRequest(header http.Header) *request {
	address, _ := netip.ParseAddr(header.Get(api.AddressHeader))
	_, key, _ := strings.Cut(header.Get("Authorization"), " ")
	return &request{
		caller: api.Caller{
			Address: address, RequestID: header.Get("X-Request-Id"), Session: header.Get("X-Mcpgate-Session"), Invite: header.Get("X-Mcpgate-Path-Token"),
			Synthetic: header.Get(api.SyntheticHeader),
		},
		key:     strings.TrimSpace(key),
		place:   tenant.Place(header.Get("X-Mcpgate-Key-From")),
		vouched: tenant.GatewayCaller{Digest: header.Get("X-Mcpgate-Caller"), Name: header.Get("X-Mcpgate-Actor-Id")},
	}
}

// authenticate fills in the caller's tenant, if there is one.
func (h *Host) authenticate(ctx context.Context, r *request) error {
	switch {
	case r.vouched.Digest != "":
		return h.Tenants.Recognize(ctx, &r.caller, r.vouched)
	case r.key != "":
		return h.checkKey(ctx, r)
	}
	return nil
}

// checkKey takes the admin key only from the header, since URLs and arguments end up in logs and transcripts.
func (h *Host) checkKey(ctx context.Context, r *request) error {
	if r.place == tenant.ByOAuth {
		return h.login.Authenticate(ctx, &r.caller, r.key)
	}
	if r.place != tenant.InArgument && r.place != tenant.InPath && h.adminKey.Matches(r.key) {
		r.caller.Admin = true
		return nil
	}
	return h.Tenants.Authenticate(ctx, &r.caller, r.key, r.place)
}

func (h *Host) serveIdentify(w http.ResponseWriter, from *http.Request) {
	r := readRequest(from.Header)
	err := h.checkKey(from.Context(), r)
	if id := idWithoutTenant(&r.caller, err); id != "" {
		r.caller.Tenant, r.caller.Plan, err = id, &plan.Plan{Name: "none"}, nil
	}
	if err == nil {
		identified := struct {
			ID           string `json:"id"`
			Plan         string `json:"plan"`
			DelegatedKey string `json:"delegated_key,omitzero"`
		}{ID: r.caller.Tenant, Plan: r.caller.Plan.Name}
		if r.caller.Grant != nil {
			identified.DelegatedKey = r.caller.KeyID
		}
		send(w, mcpcore.JSON(http.StatusOK, marshal(identified)))
		return
	}
	failure, status := h.noteFailure(from.Context(), &r.caller, "identify", err), http.StatusUnauthorized
	if failure.Cause != nil {
		status = http.StatusServiceUnavailable
	}
	refusal := h.errorObject(failure, r.caller.RequestID)
	if seconds := mcpcore.Select(refusal, []string{"incident", "retry_after_s"}); seconds != nil {
		w.Header().Set("Retry-After", string(seconds))
	}
	send(w, mcpcore.JSON(status, refusal))
}

// repeatTime is how long the gate lets in a tenant that has offboarded, so that it can repeat that call.
const repeatTime = 10 * time.Minute

// idWithoutTenant names a caller whom the gate must let in, though not as a tenant. It is empty for any other.
func idWithoutTenant(caller *api.Caller, refusal error) string {
	if gone, ok := errors.AsType[*tenant.OffboardedError](refusal); ok && time.Since(gone.At) < repeatTime {
		return "offboarded:" + gone.Tenant
	}
	if caller.Admin {
		return "admin"
	}
	return ""
}

func (h *Host) serveMCP(w http.ResponseWriter, from *http.Request) {
	r := readRequest(from.Header)
	replier := &mcpcore.Replier{Server: h.server, RequestID: r.caller.RequestID, Version: mcpcore.V20260728}
	reply, refusal := h.dispatch(from, r, replier)
	if refusal != nil {
		reply = replier.Fail(refusal)
	}
	send(w, reply)
}

func (h *Host) dispatch(from *http.Request, r *request, replier *mcpcore.Replier) (mcpcore.Reply, *mcpcore.Error) {
	body, err := io.ReadAll(io.LimitReader(from.Body, mcpcore.MaxRequestBytes+1))
	if err != nil {
		return mcpcore.Reply{}, mcpcore.ParseError.Errorf("the body was cut short")
	}
	message, refusal := mcpcore.Parse(body)
	replier.ID = message.ID
	switch {
	case refusal != nil:
		return mcpcore.Reply{}, refusal
	case message.ID == nil || message.Method == "":
		return mcpcore.Reply{Status: http.StatusAccepted}, nil
	case message.Method == mcpcore.MethodDiscover:
		return replier.Discovered(instructions+h.Tenants.HowToGetAKey(), false), nil
	case message.Method == mcpcore.MethodListTools:
		tools, err := h.list(from.Context(), r)
		if err != nil {
			failure := h.noteFailure(from.Context(), &r.caller, message.Method, err)
			return mcpcore.Reply{}, mcpcore.Kind{Name: string(failure.Code), Status: http.StatusOK}.Errorf("%s", failure.Detail)
		}
		return replier.List(mcpcore.ToolList, mcpcore.Page{Items: tools}), nil
	case message.Method == mcpcore.MethodCallTool:
		name, arguments, refusal := message.ToolCall()
		if refusal != nil {
			return mcpcore.Reply{}, refusal
		}
		return h.serveCall(from.Context(), &call{request: r, name: name, arguments: arguments}, replier), nil
	}
	return mcpcore.Reply{}, mcpcore.MethodNotFound.Errorf("%s is not a method of the host in %s", mcpcore.Quote(message.Method), replier.Version)
}

func (h *Host) list(ctx context.Context, r *request) ([]jsontext.Value, error) {
	switch err := h.authenticate(ctx, r); {
	case errors.As(err, new(*tenant.OffboardedError)): // the gate lists before it calls
		return h.builtin.listed, nil
	case err != nil:
		return nil, err
	case r.caller.Admin:
		return h.builtin.listedForAdmin, nil
	case r.place == tenant.InArgument && r.caller.Tenant != "": // it can pass another key in its next call
		tools, err := h.listTools(ctx, &r.caller)
		return slices.Concat(h.builtin.forNewcomers, tools), err
	case r.caller.Tenant != "", r.vouched.Digest != "":
		return h.listTools(ctx, &r.caller)
	}
	invited, err := h.tools.Listed(ctx, &r.caller)
	return slices.Concat(h.builtin.listedWithKey, declaringTenantKey(invited)), err
}

func send(w http.ResponseWriter, reply mcpcore.Reply) {
	for _, header := range reply.Headers {
		w.Header().Add(header.Name, header.Value)
	}
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body) // the gate has gone
}

// noteFailure logs the cause that an error hides from its tenant. A request that was given up is nobody's failure.
func (h *Host) noteFailure(ctx context.Context, caller *api.Caller, during string, err error) *fault.Error {
	failure := h.status.Annotate(fault.From(err))
	if failure.Cause == nil || ctx.Err() != nil {
		return failure
	}
	level := slog.LevelError
	switch failure.Code {
	case fault.Storage:
		h.metrics.storageFailures.Inc()
	case fault.Internal, fault.ExecUnavailable:
	default: // a tenant can cause these at will
		level = slog.LevelDebug
	}
	h.log.Log(ctx, level, "the host failed", "during", during, "code", failure.Code, "tenant", caller.Tenant, "requestId", caller.RequestID, "error", failure.Cause)
	return failure
}

// errorObject is an error in the gateway's form, with the code's own fields beside it.
func (h *Host) errorObject(failure *fault.Error, requestID string) jsontext.Value {
	var object mcpcore.Object
	object.Add("error", mcpcore.String(string(failure.Code)))
	object.Add("detail", mcpcore.String(failure.Detail))
	object.Add("requestId", mcpcore.String(requestID))
	for _, field := range failure.Fields {
		object.Add(field.Name, field.Value)
	}
	if h.publicURL != "" {
		object.Add("help_url", mcpcore.String(h.publicURL+"/help/"+string(failure.Code)))
	}
	return object.JSON()
}
