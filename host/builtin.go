package host

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"mcpgate/host/api"
	"mcpgate/mcpcore"
)

// builtinTools are the definitions of the host's own.
type builtinTools struct {
	// listed is for a tenant. It is full, so appending to it makes a copy.
	listed []jsontext.Value
	// forNewcomers are left out of listed.
	forNewcomers []jsontext.Value
	// listedWithKey also declares tenant_key, for a caller who has sent no key.
	listedWithKey []jsontext.Value
	// listedForAdmin has admin.*, which the others lack.
	listedForAdmin []jsontext.Value
}

func newBuiltinTools(tools []*api.Tool) (b builtinTools) {
	for _, tool := range tools {
		if tool.Scope == api.Admin {
			b.listedForAdmin = append(b.listedForAdmin, definition(tool, tool.Input))
			continue
		}
		if tool.ForNewcomers {
			b.forNewcomers = append(b.forNewcomers, definition(tool, tool.Input))
		} else {
			b.listed = append(b.listed, definition(tool, tool.Input))
		}
		b.listedWithKey = append(b.listedWithKey, definition(tool, withTenantKey(tool)))
	}
	b.listed = slices.Clip(b.listed)
	return b
}

// callable leaves out of a list what the caller's key does not open.
func (h *Host) callable(caller *api.Caller, definitions []jsontext.Value) []jsontext.Value {
	if caller.Grant == nil {
		return definitions
	}
	return slices.DeleteFunc(slices.Clone(definitions), func(definition jsontext.Value) bool {
		name := mcpcore.SelectText(definition, []string{"name"})
		if builtin := h.parts.Find(name); builtin != nil {
			return !caller.Has(builtin.Scope)
		}
		return !caller.Has(api.ToolsCall) || !caller.MayUse(name)
	})
}

const aboutTenantKey = "Your key"

// withTenantKey declares an argument that the host never receives: the gate turns it into the bearer key.
func withTenantKey(tool *api.Tool) *jsonschema.Schema {
	if tool.Name == "signup" {
		return tool.Input
	}
	input := tool.Input.CloneSchemas()
	input.Properties["tenant_key"] = &jsonschema.Schema{Type: "string", Description: aboutTenantKey}
	input.PropertyOrder = append(slices.Clip(input.PropertyOrder), "tenant_key")
	return input
}

// declaringTenantKey is [withTenantKey] for the definitions of published tools.
func declaringTenantKey(definitions []jsontext.Value) []jsontext.Value {
	key := marshal(jsonschema.Schema{Type: "string", Description: aboutTenantKey})
	for i, definition := range definitions {
		definitions[i] = withMember(definition, []string{"inputSchema", "properties", "tenant_key"}, key)
	}
	return definitions
}

// withMember sets a member at a path, and keeps the order of the others.
func withMember(object jsontext.Value, path []string, value jsontext.Value) jsontext.Value {
	if len(path) == 0 {
		return value
	}
	var out mcpcore.Object
	for name, member := range mcpcore.Members(object) {
		if string(name) != path[0] {
			out.Add(string(name), member)
		}
	}
	out.Add(path[0], withMember(mcpcore.Select(object, path[:1]), path[1:], value))
	return out.JSON()
}

func definition(tool *api.Tool, input *jsonschema.Schema) jsontext.Value {
	type annotations struct {
		ReadOnly bool `json:"readOnlyHint,omitzero"`
		// Destructive is true if it is absent.
		Destructive *bool `json:"destructiveHint,omitzero"`
	}
	hints := annotations{ReadOnly: !tool.Write}
	if tool.Write {
		hints.Destructive = &tool.Destructive
	}
	return marshal(struct {
		Name        string             `json:"name"`
		Description string             `json:"description"`
		Input       *jsonschema.Schema `json:"inputSchema"`
		Annotations annotations        `json:"annotations"`
		Meta        meta               `json:"_meta,omitzero"`
	}{tool.Name, tool.Description, input, hints, meta{SecretResult: tool.SecretResult}})
}

// meta is what the host tells the gate about a tool, or about one result.
type meta struct {
	// NotRun frees the call's idempotency key.
	NotRun bool `json:"mcpgate/notRun,omitzero"`
	// SecretResult says that the result holds a credential, and must not be stored.
	SecretResult bool `json:"mcpgate/secretResult,omitzero"`
}

// marshal panics only on a raw value that was never validated.
func marshal(value any) jsontext.Value {
	out, err := json.Marshal(value, mcpcore.Lenient...)
	if err != nil {
		panic(err)
	}
	return out
}
