package tool

import (
	"cmp"
	"context"
	"strings"

	"github.com/go-json-experiment/json"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/mcpcore"
)

// limitsOf returns what bounds the code that a caller publishes or tests. It is nil for a key with every scope.
func limitsOf(publisher *api.Caller) *api.Grant {
	if publisher.Has(api.Everything) {
		return nil
	}
	return publisher.Grant
}

func encodePublisher(publisher *api.Grant) (string, error) {
	if publisher == nil {
		return "", nil
	}
	text, err := json.Marshal(publisher)
	return string(text), err
}

func (row storedVersion) publisher() (publisher *api.Grant, err error) {
	if row.Publisher != "" {
		err = json.Unmarshal([]byte(row.Publisher), &publisher)
	}
	return publisher, err
}

// actor is who a call's code acts as: the tool's owner, within the limits of the key that published it.
func (c *call) actor() *api.Caller {
	actor := *c.owner
	actor.Grant = c.tool.publisher
	return &actor
}

func (c *call) needScope(scope api.Scope) error {
	if c.actor().Has(scope) {
		return nil
	}
	return fault.PermissionDenied.Errorf("the key that published this code lacked the scope %s; publish it with one that has it", scope).With("scope", scope)
}

func (c *call) needTool(name string) error {
	if c.actor().MayUse(fullName(c.owner.Tenant, ownName(c.owner, name))) {
		return nil
	}
	return fault.PermissionDenied.Errorf("the key that published this code was limited to the tools %s; publish it with one that may use %s",
		cmp.Or(strings.Join(c.tool.publisher.Tools, ", "), "in an empty list"), mcpcore.Quote(name))
}

// hasSecretsClosedTo reports whether a version names a secret, and the caller's key may not.
func hasSecretsClosedTo(ctx context.Context, from database.Session, caller *api.Caller, id string) (bool, error) {
	if caller.Has(api.SecretsWrite) {
		return false, nil
	}
	var row storedVersion
	_, err := from.Get(ctx, &row, `SELECT kind, spec, args_schema FROM tool_versions WHERE id = $1`, id)
	return len(row.traits().Secrets) > 0, err
}

// checkRetired keeps a delegated key from a use of a secret that the tenant has replaced, perhaps because it was unsafe.
func checkRetired(ctx context.Context, from database.Session, caller *api.Caller, name, id string) error {
	if closed, err := hasSecretsClosedTo(ctx, from, caller, id); !closed {
		return err
	}
	if current, err := findID(ctx, from, caller, name, 0); current == id || err != nil {
		return err
	}
	return fault.PermissionDenied.Errorf("this version names a secret and is not the current one, so only a key that may set secrets can use it; use the current one").
		With("scope", api.SecretsWrite)
}

// FindShareable is [FindOwn] for a tool that the caller may give to others.
func FindShareable(ctx context.Context, from database.Session, caller *api.Caller, name string) (string, error) {
	id, err := findID(ctx, from, caller, name, 0)
	if err != nil {
		return "", err
	}
	closed, err := hasSecretsClosedTo(ctx, from, caller, id)
	if closed {
		err = fault.PermissionDenied.Errorf("this key may not share a tool that names a secret; whoever has the tenant's own key can").With("scope", api.SecretsWrite)
	}
	return ownName(caller, name), err
}
