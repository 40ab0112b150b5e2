package tenant

import (
	"cmp"
	"context"
	"crypto/rand"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/credential"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/mcpcore"
)

// maxKeyDepth counts from the tenant's own key, which has depth 0.
const maxKeyDepth = 3

type delegateArgs struct {
	Scopes      []api.Scope `json:"scopes" jsonschema:"read, write, keys:manage, tools:call, or :read or :write after tools, state or messages" schema:"minItems: 1, maxItems: 16"`
	TTL         int64       `json:"ttl_s" schema:"minimum: 60"`
	Label       string      `json:"label,omitzero"`
	Tools       []string    `json:"tools,omitzero" jsonschema:"The only published tools it may use" schema:"maxItems: 64"`
	CanDelegate bool        `json:"can_delegate,omitzero"`
}

type delegated struct {
	Key string `json:"key"`
	keyInfo
}

func (s *Service) delegate(ctx context.Context, caller *api.Caller, args delegateArgs) (delegated, error) {
	label, badLabel := labelOf(args.Label)
	scopes, badScope := delegatedScopes(caller, args.Scopes)
	tools, badTool := delegatedTools(caller, args.Tools)
	if err := cmp.Or(badLabel, badScope, badTool); err != nil {
		return delegated{}, err
	}
	result := delegated{Key: newKey()}
	err := s.changeKeys(ctx, caller, func(tx database.Session, keys keyTree, parent *storedKey) error {
		if err := checkRoom(caller.Plan, keys, parent, label); err != nil {
			return err
		}
		expiresAt, err := delegatedExpiry(caller.Plan, parent, args.TTL)
		if err != nil {
			return err
		}
		child := &storedKey{
			Hash: credential.Digest(result.Key), Label: label, Parent: parent.asParent(),
			Scopes: scopes, Tools: tools, CanDelegate: args.CanDelegate, ExpiresAt: &expiresAt,
		}
		result.keyInfo = keys.describe(child)
		return addKey(ctx, tx, caller.Tenant, child)
	})
	return result, err
}

// validLabel has no colon, which marks a sign-in.
var validLabel = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,63}$`)

func labelOf(chosen string) (string, error) {
	switch label := strings.TrimSpace(chosen); {
	case label == "":
		return "key-" + strings.ToLower(rand.Text()[:8]), nil
	case !validLabel.MatchString(label):
		return "", fault.ArgsInvalid.Errorf("the label %s must be up to 64 letters, digits, dots, hyphens and underscores, such as report-writer", mcpcore.Quote(label)).With("field", "label")
	case strings.EqualFold(label, ownKey), strings.EqualFold(label, urlKey):
		return "", fault.LabelTaken.Errorf("%s and %s are the labels of the tenant's own key and its personal URL; choose another", ownKey, urlKey)
	default:
		return label, nil
	}
}

func errEscalation(kind, value, format string, args ...any) error {
	return fault.ScopeEscalation.Errorf(format, args...).With("excess", struct {
		Kind  string `json:"kind"`
		Value string `json:"value"`
	}{kind, value})
}

func delegatedScopes(parent *api.Caller, scopes []api.Scope) (string, error) {
	for _, scope := range scopes {
		switch {
		case scope == api.Admin:
			return "", errEscalation("scope", string(scope), "admin is the operator's, and no tenant has it to give")
		case scope.Includes(api.SecretsWrite):
			return "", errEscalation("scope", string(scope), "%s reaches secrets, which no delegated key may; write and keys:manage are the most that one can have", scope)
		case !slices.Contains(api.Scopes(), scope):
			offered := slices.DeleteFunc(api.Scopes(), func(s api.Scope) bool { return s.Includes(api.SecretsWrite) })
			return "", fault.ArgsInvalid.Errorf("%s is not a scope; give each of these as an item of its own: %s", mcpcore.Quote(string(scope)), api.JoinScopes(offered)).With("field", "scopes")
		case !parent.Has(scope):
			return "", errEscalation("scope", string(scope), "your key lacks the scope %s, so it cannot give it; host.whoami shows those that it has", scope)
		}
	}
	return api.JoinScopes(scopes), nil
}

// toolName also takes an underscore after the namespace, as portable names have.
var toolName = regexp.MustCompile(`^(?:(t_[a-z0-9]{8})[._])?([a-z][a-z0-9_]{1,40})$`)

// delegatedTools returns nil for any tool. A tool need not exist yet.
func delegatedTools(parent *api.Caller, names []string) (*string, error) {
	if names == nil && parent.Grant != nil {
		names = parent.Grant.Tools
	}
	if names == nil {
		return nil, nil
	}
	var tools []string
	for _, name := range names {
		match := toolName.FindStringSubmatch(strings.TrimSpace(name))
		if match == nil {
			return nil, fault.ArgsInvalid.Errorf("%s is not the name of a published tool, such as report or %s.report; scopes decide which of the host's own tools a key may call",
				mcpcore.Quote(name), parent.Tenant).With("field", "tools")
		}
		tool := cmp.Or(match[1], parent.Tenant) + "." + match[2]
		if !parent.MayUse(tool) {
			return nil, errEscalation("tool", tool, "your key may not use %s, so it cannot give it; host.whoami shows its tools", tool)
		}
		tools = append(tools, tool)
	}
	slices.Sort(tools)
	return new(strings.Join(slices.Compact(tools), " ")), nil
}

func delegatedExpiry(p *plan.Plan, parent *storedKey, seconds int64) (int64, error) {
	now := time.Now().UnixMilli()
	if parent.ExpiresAt != nil {
		if left := (*parent.ExpiresAt - now) / 1000; seconds > left {
			return 0, errEscalation("ttl", strconv.FormatInt(seconds, 10), "your key ends in %d seconds, and none may outlast its parent; ask for less than that", left)
		}
	}
	if seconds > p.Limits[plan.DelegatedTTLMaxS] {
		return 0, p.Exceeded(fault.QuotaExceeded, plan.DelegatedTTLMaxS, seconds, "ask for a ttl_s of at most that")
	}
	const century = 100 * 365 * 86_400 // a plan file may allow more than a time can hold
	return now + min(seconds, century)*1000, nil
}

// checkRoom refuses a child that would lie too deep, take a label or exceed the plan.
func checkRoom(p *plan.Plan, keys keyTree, parent *storedKey, label string) error {
	if depth := len(keys.above(parent)) + 1; depth > maxKeyDepth {
		return errEscalation("depth", strconv.Itoa(depth), "a key lies at most %d below the tenant's own, and yours lies there; have a key above yours delegate", maxKeyDepth)
	}
	if keys.live().labeled(label) != nil {
		return fault.LabelTaken.Errorf("a key of this tenant has the label %s; choose another, or leave it out", label)
	}
	if used := countDelegated(keys); used >= p.Limits[plan.DelegatedKeysMax] {
		return p.Exceeded(fault.QuotaExceeded, plan.DelegatedKeysMax, used, "end one with host.key.revoke, or wait until one expires")
	}
	return nil
}

func countDelegated(keys keyTree) int64 {
	return int64(len(keys.live().where(func(k *storedKey) bool { return k.Label != ownKey && k.Label != urlKey && !k.isLogin() })))
}
