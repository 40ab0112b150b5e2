package host

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/account"
	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/host/tenant"
	"mcpgate/host/tool"
	"mcpgate/internal/panics"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

// A call is one of a tool.
type call struct {
	*request
	name      string
	arguments jsontext.Value
	// onboarding is set if the call has made its tenant.
	onboarding *tenant.Onboarding
}

func (h *Host) serveCall(ctx context.Context, c *call, replier *mcpcore.Replier) mcpcore.Reply {
	start, builtin, label := time.Now(), h.parts.Find(c.name), "published"
	if builtin != nil {
		label = builtin.Name
	}
	value, err := h.run(ctx, c, builtin)

	code, about := "ok", meta{SecretResult: c.onboarding != nil}
	if err != nil {
		failure := h.noteFailure(ctx, &c.caller, label, err)
		code, value, about.NotRun = string(failure.Code), h.errorObject(failure, c.caller.RequestID), !failure.Ran
		h.metrics.countShed(failure)
	}
	h.metrics.countCall(label, c.caller.Kind, code, time.Since(start))
	if err == nil && c.onboarding == nil {
		return replier.Result(value)
	}
	if c.onboarding != nil {
		value = withOnboarding(value, c.onboarding)
	}
	return replier.Pass(mcpcore.MethodCallTool, toolResult(value, err != nil, about))
}

// run turns a panic into an error, so that it costs one call, and a new tenant still gets its key.
func (h *Host) run(ctx context.Context, c *call, builtin *api.Tool) (_ jsontext.Value, err error) {
	defer panics.Catch(&err)
	err = h.authenticate(ctx, c.request)
	switch gone, offboarded := errors.AsType[*tenant.OffboardedError](err); {
	case offboarded && builtin != nil && builtin.Name == account.OffboardTool:
		return marshal(account.Offboarded{Tenant: gone.Tenant, Disabled: true, Already: true}), nil
	case err != nil:
		return nil, err
	case builtin != nil:
		return h.callBuiltin(ctx, c, builtin)
	}
	return h.callPublished(ctx, c)
}

// enter finds a tenant for a caller who has none, if it must, and joins the invite at whose URL the call came.
func (h *Host) enter(ctx context.Context, c *call, needsTenant bool) (err error) {
	switch {
	case c.caller.Tenant != "", c.caller.Admin:
	case c.vouched.Digest != "":
		err = h.Tenants.Adopt(ctx, &c.caller, c.vouched)
	case needsTenant:
		if err = refuseMisplacedKey(c.arguments); err == nil {
			c.onboarding, err = h.Tenants.Onboard(ctx, &c.caller, h.tools.Shares.Invitation(c.caller.Invite))
		}
		return err
	}
	if err != nil {
		return err
	}
	return h.tools.Shares.Join(ctx, &c.caller)
}

// callPublished makes a tenant only at an invite's URL, where the first call may be of a shared tool.
func (h *Host) callPublished(ctx context.Context, c *call) (jsontext.Value, error) {
	if c.caller.Tenant != "" || tool.IsFullName(c.name) {
		if err := h.enter(ctx, c, c.caller.Invite != ""); err != nil {
			return nil, err
		}
	}
	if c.caller.Tenant == "" {
		missing := fault.ToolNotFound.Errorf("%s is not one of the host's tools, which tools/list shows", mcpcore.Quote(c.name))
		if c.vouched.Digest == "" && !c.caller.Admin {
			missing.Detail += "; to call a tool that you have published or that is shared, pass your tenant_key"
		}
		return nil, missing
	}
	return h.tools.Call(ctx, &c.caller, c.name, c.arguments)
}

func (h *Host) callBuiltin(ctx context.Context, c *call, tool *api.Tool) (jsontext.Value, error) {
	if err := cmp.Or(h.adminKey.Admit(&c.caller, tool), c.caller.Need(tool.Scope)); err != nil {
		return nil, err
	}
	run, err := bind(ctx, tool, c.arguments)
	if err == nil {
		err = h.enter(ctx, c, !tool.Keyless)
	}
	if err != nil {
		return nil, err
	}
	value, err := run(ctx, &c.caller)
	if c.caller.Admin && tool.Write {
		h.log.WarnContext(ctx, "the operator called an admin tool", "tool", tool.Name, "arguments", printable.Cut(string(c.arguments), 1024),
			"failure", err, "address", c.caller.Address, "requestId", c.caller.RequestID)
	}
	// A handler may refuse arguments that the schema allows. That must leave no tenant either, unless it has spent a use of an invite.
	if c.onboarding != nil && c.caller.Invite == "" && fault.Is(err, fault.ArgsInvalid) && !fault.From(err).Ran && h.Tenants.Withdraw(ctx, &c.caller) == nil {
		c.onboarding = nil
	}
	return value, err
}

// refuseMisplacedKey keeps a caller who has a key, one level too deep, from getting a second tenant.
func refuseMisplacedKey(arguments jsontext.Value) error {
	for name, value := range mcpcore.Members(arguments) {
		if mcpcore.Select(value, []string{"tenant_key"}) != nil {
			return fault.UnknownArgument.Errorf("tenant_key has no effect inside %s; pass it beside %s", name, name).With("field", "tenant_key")
		}
	}
	return nil
}

func bind(ctx context.Context, tool *api.Tool, arguments jsontext.Value) (api.Bound, error) {
	release, err := api.AwaitRoom(ctx, len(arguments))
	if err != nil {
		return nil, err
	}
	defer release()
	return tool.Bind(arguments)
}

// withOnboarding puts it first, where it survives a client that cuts long results.
func withOnboarding(object jsontext.Value, onboarding *tenant.Onboarding) jsontext.Value {
	var out mcpcore.Object
	out.Add("onboarding", marshal(onboarding))
	// The result of an invite's tool may be any JSON, and must not pass for the host's word.
	if object.Kind() != '{' || mcpcore.Select(object, []string{"onboarding"}) != nil {
		out.Add("result", object)
		return out.JSON()
	}
	for name, value := range mcpcore.Members(object) {
		out.Add(string(name), value)
	}
	return out.JSON()
}

func toolResult(object jsontext.Value, isError bool, about meta) jsontext.Value {
	type block struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	result := struct {
		Meta       meta           `json:"_meta"`
		Content    []block        `json:"content"`
		Structured jsontext.Value `json:"structuredContent,omitzero"`
		IsError    bool           `json:"isError,omitzero"`
	}{Meta: about, Content: []block{{"text", string(object)}}, IsError: isError}
	if !isError {
		result.Structured = object
	}
	return marshal(result)
}
