package api

import (
	"slices"
	"strings"

	"mcpgate/host/fault"
)

// A Scope is a set of the host's tools that a key may be given.
type Scope string

// The scopes.
const (
	// OwnerOnly is open only to the tenant's own key. It is the zero value, so that a tool is closed until it says otherwise.
	OwnerOnly Scope = ""
	// AnyKey is open to all of a tenant's keys.
	AnyKey Scope = "any"
	// Delegation is open to a key with [Grant.CanDelegate], whatever its scopes.
	Delegation Scope = "can_delegate"

	ToolsRead     Scope = "tools:read"
	ToolsCall     Scope = "tools:call"
	ToolsWrite    Scope = "tools:write"
	StateRead     Scope = "state:read"
	StateWrite    Scope = "state:write"
	MessagesRead  Scope = "messages:read"
	MessagesWrite Scope = "messages:write"
	Read          Scope = "read"
	Write         Scope = "write"
	SecretsWrite  Scope = "secrets:write"
	KeysManage    Scope = "keys:manage"
	Everything    Scope = "mcp"
	// Admin is the operator's, and no tenant's.
	Admin Scope = "admin"
)

// narrower lists the scopes that each one holds directly.
var narrower = map[Scope][]Scope{
	Everything:    {Write, SecretsWrite, KeysManage},
	Write:         {Read, ToolsWrite, StateWrite, MessagesWrite},
	Read:          {ToolsRead, StateRead, MessagesRead},
	ToolsWrite:    {ToolsCall},
	ToolsCall:     {ToolsRead},
	StateWrite:    {StateRead},
	MessagesWrite: {MessagesRead},
}

// Includes reports whether a key with s has other too.
func (s Scope) Includes(other Scope) bool {
	return s == other || slices.ContainsFunc(narrower[s], func(held Scope) bool { return held.Includes(other) })
}

// Scopes returns those that a key can hold, the widest first.
func Scopes() []Scope {
	return []Scope{Everything, Write, Read, ToolsWrite, ToolsCall, ToolsRead, StateWrite, StateRead, MessagesWrite, MessagesRead, KeysManage, SecretsWrite}
}

// ParseScopes reads a list with spaces. It returns each of [Scopes] that is in it.
func ParseScopes(list string) []Scope {
	named := strings.Fields(list)
	return slices.DeleteFunc(Scopes(), func(s Scope) bool { return !slices.Contains(named, string(s)) })
}

// JoinScopes writes a list with spaces.
func JoinScopes(scopes []Scope) string {
	names := make([]string, len(scopes))
	for i, scope := range scopes {
		names[i] = string(scope)
	}
	return strings.Join(names, " ")
}

// A Grant is what a key other than the tenant's own may do.
type Grant struct {
	Scopes []Scope `json:"scopes"`
	// Tools are the full names of the only published tools that the key may use. Nil means any.
	Tools       []string `json:"tools,omitzero"`
	CanDelegate bool     `json:"-"`
}

// Has reports whether the caller's key opens a scope.
func (c *Caller) Has(scope Scope) bool {
	switch {
	case c.Grant == nil, scope == AnyKey:
		return true
	case scope == Delegation:
		return c.Grant.CanDelegate
	}
	return scope != OwnerOnly && slices.ContainsFunc(c.Grant.Scopes, func(held Scope) bool { return held.Includes(scope) })
}

// Need refuses a caller whose key lacks a scope.
func (c *Caller) Need(scope Scope) error {
	switch {
	case c.Has(scope):
		return nil
	case scope == OwnerOnly:
		return fault.PermissionDenied.Errorf("only the tenant's own key may do this; a delegated key, a personal URL and a sign-in may not")
	case scope == SecretsWrite:
		return fault.PermissionDenied.Errorf("this key may not see, set or name a secret; whoever has the tenant's own key can").With("scope", scope)
	case scope == Delegation:
		return fault.PermissionDenied.Errorf("this key was delegated without can_delegate; ask whoever gave it to you for one that has it").With("scope", scope)
	}
	return fault.PermissionDenied.Errorf("this key lacks the scope %s; ask whoever gave it to you for one that has it", scope).With("scope", scope)
}

// MayUse reports whether the caller's key reaches a published tool, by its full name. Lists leave out the others.
func (c *Caller) MayUse(tool string) bool {
	return c.Grant == nil || c.Grant.Tools == nil || slices.Contains(c.Grant.Tools, tool)
}

// NeedTool refuses a caller whose key does not reach a published tool.
func (c *Caller) NeedTool(tool string) error {
	if c.MayUse(tool) {
		return nil
	}
	return fault.PermissionDenied.Errorf("this key is limited to other tools, which host.whoami lists")
}
