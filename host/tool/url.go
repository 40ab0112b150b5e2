package tool

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/host/web"
	"mcpgate/mcpcore"
)

// A urlAnswer is what a tool that is shared by URL sends.
type urlAnswer struct {
	OK     bool           `json:"ok"`
	Result jsontext.Value `json:"result,omitzero"`
	Error  *urlError      `json:"error,omitzero"`
}

type urlError struct {
	Code    fault.Code `json:"code"`
	Message string     `json:"message"`
}

// urlStatuses leaves 502 for a failure of the tool itself.
var urlStatuses = map[fault.Code]int{
	fault.ArgsInvalid: http.StatusBadRequest, fault.UnknownArgument: http.StatusBadRequest, fault.TemplateError: http.StatusBadRequest,
	fault.ToolNotFound: http.StatusNotFound,
	fault.QuotaCaller:  http.StatusTooManyRequests, fault.ConcurrencyExceeded: http.StatusTooManyRequests,
	fault.Internal:        http.StatusInternalServerError,
	fault.ToolUnavailable: http.StatusServiceUnavailable, fault.ToolBuilding: http.StatusServiceUnavailable,
	fault.Storage: http.StatusServiceUnavailable, fault.ExecUnavailable: http.StatusServiceUnavailable,
}

// serveURL calls a tool for whoever has its URL, from any site. The owner pays.
func (s *Service) serveURL(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	if r.Method != http.MethodGet && r.Method != http.MethodPost { // a preflight, or a HEAD, must not run it
		const methods = "GET, POST, OPTIONS"
		w.Header().Set("Allow", methods)
		w.Header().Set("Access-Control-Allow-Methods", methods)
		w.Header().Set("Access-Control-Allow-Headers", "content-type")
		if r.Method == http.MethodOptions {
			w.WriteHeader(http.StatusNoContent)
		} else {
			w.WriteHeader(http.StatusMethodNotAllowed)
		}
		return
	}
	start, owner := time.Now(), &api.Caller{RequestID: r.Header.Get("X-Request-Id")}
	result, err := s.callByURL(r.Context(), r, owner)
	s.CountURLCall(owner.Kind, err, time.Since(start))
	if err == nil {
		web.JSON(w, http.StatusOK, urlAnswer{OK: true, Result: result})
		return
	}
	failure := fault.From(err)
	if slices.Contains([]fault.Code{fault.QuotaExceeded, fault.RateLimited, fault.ConcurrencyExceeded}, failure.Code) { // these tell of the owner's plan
		failure = fault.From(forOthers(failure))
	}
	if (failure.Code == fault.Internal || failure.Code == fault.Storage) && r.Context().Err() == nil {
		s.Log.ErrorContext(r.Context(), "the host failed", "during", "a call at a tool's URL", "code", failure.Code, "error", failure.Cause)
	}
	for _, field := range failure.Fields {
		if field.Name == "retry_after_s" {
			w.Header().Set("Retry-After", string(field.Value))
		}
	}
	web.JSON(w, cmp.Or(urlStatuses[failure.Code], http.StatusBadGateway), urlAnswer{Error: &urlError{failure.Code, failure.Detail}})
}

// callByURL fills in the owner.
func (s *Service) callByURL(ctx context.Context, r *http.Request, owner *api.Caller) (jsontext.Value, error) {
	name, address := r.PathValue("tool"), web.ClientAddress(r)
	notFound := fault.ToolNotFound.Errorf("no tool is shared at this URL; ask its owner for another")
	if !validName.MatchString(name) {
		return nil, notFound
	}
	access, err := s.Shares.FindByURL(ctx, r.PathValue("token"), name, web.Subscriber(address))
	if access == nil {
		return nil, cmp.Or[error](err, notFound)
	}
	if err := s.Shares.CountRequest(ctx, access); err != nil {
		return nil, err
	}
	owner.Tenant, owner.Plan = access.Owner, access.Plan
	v, err := s.load(ctx, owner, access.Version)
	if v == nil {
		return nil, cmp.Or[error](err, notFound)
	}
	owner.Kind = v.spec.Kind.Name
	arguments, err := readArguments(r, v)
	if err != nil {
		return nil, err
	}
	c, err := s.newSharedCall(ctx, owner, access, v)
	if err != nil {
		return nil, err
	}
	return s.run(ctx, c, arguments)
}

// readArguments takes a JSON body of any Content-Type, or else the query.
func readArguments(r *http.Request, v *version) (jsontext.Value, error) {
	arguments, err := io.ReadAll(io.LimitReader(r.Body, mcpcore.DefaultRequestBytes+1))
	if err != nil || len(arguments) > mcpcore.DefaultRequestBytes {
		return nil, fault.ArgsInvalid.Errorf("the body was cut short, or is over %s", mcpcore.Size(mcpcore.DefaultRequestBytes))
	}
	if len(arguments) == 0 {
		arguments = fromQuery(r.URL.Query(), v.schema.JSON())
	}
	return arguments, checkBounds(arguments)
}

// fromQuery reads a value as JSON if it is that, unless the schema asks for a string.
func fromQuery(query url.Values, schema jsontext.Value) jsontext.Value {
	var arguments mcpcore.Object
	for _, name := range slices.Sorted(maps.Keys(query)) {
		value := jsontext.Value(query.Get(name))
		if !value.IsValid() || mcpcore.SelectText(schema, []string{"properties", name, "type"}) == "string" {
			value = mcpcore.String(query.Get(name))
		}
		arguments.Add(name, value)
	}
	return arguments.JSON()
}
