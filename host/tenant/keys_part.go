package tenant

import (
	"context"
	"strings"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/mcpcore"
)

// KeysPart has the tools with which a key gives part of its power to another, and takes that back.
func (s *Service) KeysPart() api.Part {
	return api.Part{
		Tools: []*api.Tool{
			api.Define(api.Tool{
				Name: "host.key.delegate", Scope: api.Delegation, Write: true, SecretResult: true,
				Description: "Make a narrower key, for another agent.",
			}, s.delegate),
			api.Define(api.Tool{
				Name: "host.key.revoke", Scope: api.KeysManage, Write: true, Destructive: true,
				Description: "End a key; with cascade, its children too.",
			}, s.revokeKey),
			api.Define(api.Tool{Name: "host.key.list", Scope: api.KeysManage, Description: "List your key and those below it."}, s.listKeys),
		},
		Chores: []api.Chore{api.Pruning("keys", s.pruneKeys)},
		Usage:  s.keyUsage, Export: s.exportKeys, Introduce: s.introduceKey,
	}
}

// A keyInfo is what may be shown of a key.
type keyInfo struct {
	Label  string      `json:"label"`
	Parent string      `json:"parent,omitzero"`
	Scopes []api.Scope `json:"scopes"`
	// Tools is null for any.
	Tools       *[]string `json:"tools"`
	CanDelegate bool      `json:"can_delegate"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
	Depth       int       `json:"depth"`
	Children    []keyInfo `json:"children,omitempty"`
}

func (t keyTree) describe(k *storedKey) keyInfo {
	above := t.above(k)
	info := keyInfo{Label: k.Label, Scopes: api.ParseScopes(k.Scopes), CanDelegate: k.CanDelegate, ExpiresAt: k.expiry(), Depth: len(above)}
	if len(above) > 0 {
		info.Parent = above[0].Label
	}
	if k.Tools != nil {
		info.Tools = new(strings.Fields(*k.Tools))
	}
	return info
}

func (t keyTree) describeWithChildren(k *storedKey) keyInfo {
	info := t.describe(k)
	for _, child := range t.children(k).live() {
		info.Children = append(info.Children, t.describeWithChildren(child))
	}
	return info
}

type keyList struct {
	Keys []keyInfo `json:"keys"`
}

func (s *Service) listKeys(ctx context.Context, caller *api.Caller, _ struct{}) (keyList, error) {
	keys, own, err := keysOf(ctx, s.db.Session, caller)
	if err != nil {
		return keyList{}, err
	}
	return keyList{[]keyInfo{keys.describeWithChildren(own)}}, nil
}

type revokeArgs struct {
	Label   string `json:"label"`
	Cascade bool   `json:"cascade,omitzero"`
}

type revokedKeys struct {
	Revoked int      `json:"revoked"`
	Labels  []string `json:"labels"`
}

func (s *Service) revokeKey(ctx context.Context, caller *api.Caller, args revokeArgs) (result revokedKeys, _ error) {
	err := s.changeKeys(ctx, caller, func(tx database.Session, keys keyTree, own *storedKey) error {
		target := keys.from(own).labeled(strings.TrimSpace(args.Label))
		if target == nil {
			return fault.KeyNotFound.Errorf("no key at or below yours has the label %s; host.key.list shows them", mcpcore.Quote(args.Label))
		}
		if target.Label == ownKey {
			return fault.PermissionDenied.Errorf("revoking the tenant's own key would lock you out; host.key.rotate replaces it")
		}
		if children := keys.below(target).live().labels(); len(children) > 0 && !args.Cascade {
			return fault.HasChildren.Errorf("%s has keys below it that are still good; pass cascade to revoke them too", target.Label).With("labels", children)
		}
		result.Labels = keys.from(target).live().labels()
		return revoke(ctx, tx, keys.from(target))
	})
	result.Revoked = len(result.Labels)
	return result, err
}

func (s *Service) introduceKey(ctx context.Context, caller *api.Caller, _ api.Occasion) (any, error) {
	if caller.Grant == nil {
		return nil, nil
	}
	keys, own, err := keysOf(ctx, s.db.Session, caller)
	if err != nil {
		return nil, err
	}
	return struct {
		Key keyInfo `json:"delegated_key"`
	}{keys.describe(own)}, nil
}

func (s *Service) keyUsage(ctx context.Context, tenant string) ([]plan.Use, error) {
	keys, err := readKeys(ctx, s.db.Session, tenant)
	return []plan.Use{{Quota: plan.DelegatedKeysMax, Used: countDelegated(keys)}}, err
}

func (s *Service) exportKeys(ctx context.Context, tenant string, to api.Archive) error {
	keys, err := readKeys(ctx, s.db.Session, tenant)
	own := keys.labeled(ownKey)
	if own == nil {
		return err
	}
	return to.AddJSON("keys.json", keyList{[]keyInfo{keys.describeWithChildren(own)}})
}
