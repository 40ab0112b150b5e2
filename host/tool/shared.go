package tool

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/host/mask"
	"mcpgate/host/share"
)

// anyFullName has an underscore for its dot in the spelling that every client accepts.
var anyFullName = regexp.MustCompile(`^(t_[a-z0-9]{8})[._]([a-z][a-z0-9_]{1,40})$`)

// IsFullName reports whether a name has the form of some tenant's tool.
func IsFullName(name string) bool { return anyFullName.MatchString(name) }

// findUsable returns the current version of a tool that the caller may use: another's, with its access, or else
// its own, with none. So a tool that is not shared gets the very error of one that does not exist.
func (s *Service) findUsable(ctx context.Context, caller *api.Caller, name string, number int64) (*version, *share.Access, error) {
	if parts := anyFullName.FindStringSubmatch(name); parts != nil && parts[1] != caller.Tenant {
		if v, access, err := s.findShared(ctx, caller, parts[1], parts[2], number); v != nil || err != nil {
			return v, access, err
		}
	}
	v, err := s.find(ctx, caller, name, number)
	return v, nil, err
}

// findShared returns nothing, and no error, for a tool that was never shared with the caller.
func (s *Service) findShared(ctx context.Context, caller *api.Caller, owner, name string, number int64) (*version, *share.Access, error) {
	if err := caller.NeedTool(fullName(owner, name)); err != nil {
		return nil, nil, err
	}
	for {
		access, err := s.Shares.Find(ctx, caller.Tenant, owner, name)
		if access == nil {
			return nil, nil, err
		}
		v, err := s.load(ctx, caller, access.Version)
		switch {
		case err != nil:
			return nil, nil, err
		case v == nil: // pruned or removed just now
		case number != 0 && number != v.number:
			return nil, nil, fault.PermissionDenied.Errorf("only a tool's owner can call another version than the current one; leave out version")
		default:
			return v, access, nil
		}
	}
}

// newClientCall returns the call of a tool that the caller has, or that is shared with it.
func (s *Service) newClientCall(ctx context.Context, caller *api.Caller, name string, number int64) (*call, error) {
	if err := caller.Need(api.ToolsCall); err != nil {
		return nil, err
	}
	v, access, err := s.findUsable(ctx, caller, name, number)
	if err != nil {
		return nil, err
	}
	caller.Kind = v.spec.Kind.Name
	if access == nil {
		return newTree(caller).newCall(v), nil
	}
	return s.newSharedCall(ctx, caller, access, v)
}

func (s *Service) newSharedCall(ctx context.Context, payer *api.Caller, access *share.Access, v *version) (*call, error) {
	if err := access.Need(share.Call); err != nil {
		return nil, err
	}
	t := &tree{caller: payer, access: access, owner: &api.Caller{Tenant: access.Owner, Plan: access.Plan, RequestID: payer.RequestID}}
	var err error
	t.mask, err = s.maskOf(ctx, access.Owner, hiddenInCalls)
	return t.newCall(v), forOthers(err)
}

// The shortest secrets that are hidden from others even if a tool does not name them. A shorter one would
// match by chance. In a call it could also be guessed, by having a tool repeat its arguments.
const (
	hiddenInSpecs = 6
	hiddenInCalls = 12
)

// maskOf hides an owner's secrets wherever they have got to, such as into its state, a source or a description.
func (s *Service) maskOf(ctx context.Context, owner string, shortest int) (hide mask.Mask, _ error) {
	secrets, err := s.Secrets.Values(ctx, owner)
	var long []string
	for _, value := range secrets {
		if len(value) >= shortest {
			long = append(long, value)
		}
	}
	return hide.With(long...), err
}

// toldCaller is who a tool is told has called it: the client, also in the calls that its code makes. At a URL it is nobody.
func (t *tree) toldCaller() string {
	if t.access != nil {
		return t.access.Caller
	}
	return t.caller.Tenant
}

// forCaller also covers the calls that a shared tool's code makes, since code often returns the errors that it catches.
func (t *tree) forCaller(err error) error {
	if t.access != nil {
		return forOthers(err)
	}
	return err
}

// detailsForOthers replace those of the failures that a shared tool's caller may know of.
var detailsForOthers = map[fault.Code]string{
	fault.ToolException:       "the tool's code failed; check your arguments, or tell its owner, who has the details",
	fault.ToolTrapped:         "the tool's code trapped; check your arguments, or tell its owner, who has the details",
	fault.ToolOutputInvalid:   "the tool's result is not JSON; tell its owner",
	fault.ToolOutputTooLarge:  "the tool's result is too large; ask it for less",
	fault.ToolTimeout:         "the tool ran out of time; ask it for less, or tell its owner",
	fault.ToolOOM:             "the tool ran out of memory; ask it for less, or tell its owner",
	fault.ToolProcessLimit:    "the tool started too many processes; tell its owner",
	fault.ToolBuilding:        "the tool's packages are being installed; call again in a moment",
	fault.HostNotAllowed:      "the tool's request leads to an address that it may not reach; check your arguments, or tell its owner",
	fault.ResponseTooLarge:    "the tool's server sent too much; ask it for less",
	fault.UpstreamAuth:        "the tool's server refused its owner's credential; tell the owner",
	fault.UpstreamRateLimited: "the tool's server is at its limit; wait, and call again",
	fault.UpstreamClientError: "the tool's server refused the request; check your arguments",
	fault.UpstreamError:       "the tool's server failed; call again later",
	fault.UpstreamTimeout:     "the tool's server did not answer in time; call again later",
	fault.UpstreamUnreachable: "the tool's server could not be reached; call again later, or tell its owner",
	fault.ConcurrencyExceeded: "the tool is busy; call again in a moment",
	fault.Internal:            "the host failed; give the operator this request's id",
}

var (
	fieldsForOthers = []string{"exception_class", "upstream_status", "scope", "retry_after_s", "retry_after_ms", "limit_bytes", "actual_bytes"}
	// hostsOwn are the failures whose text is the host's, and says nothing of the owner.
	hostsOwn = []fault.Code{fault.Storage, fault.CallTimeout, fault.ExecUnavailable, fault.EgressUnavailable}
)

// forOthers returns a failure of a tool as someone other than its owner may see it. It keeps no text that the code
// or its server wrote, even masked: a caller who has its own text repeated there could find a secret letter by letter.
func forOthers(err error) error {
	if err == nil {
		return nil
	}
	failure := *fault.From(err)
	detail, known := detailsForOthers[failure.Code]
	switch {
	case known:
		failure.Detail = detail
		failure.Fields = slices.DeleteFunc(slices.Clone(failure.Fields), func(f fault.Field) bool { return !slices.Contains(fieldsForOthers, f.Name) })
	case slices.Contains(hostsOwn, failure.Code):
	case failure.Code == fault.TemplateError && !strings.HasPrefix(failure.Detail, "secret."): // it names an argument
	default:
		failure.Code, failure.Detail, failure.Fields = fault.ToolUnavailable, "the tool cannot run until its owner has seen to it; tell the owner", nil
	}
	return &failure
}
