package catalog

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/jsontree"
)

// Definition is the tool's entry in tools/list, which the caller must not
// change. The portable one spells tool names with underscores for dots. Modern
// says whether the client speaks 2026-07-28.
func (t *Tool) Definition(portable, modern bool) jsontext.Value {
	definition := t.listed
	if portable {
		definition = t.portable
	}
	if t.modernOutput && !modern {
		return membersOf(definition).without("outputSchema").json()
	}
	return definition
}

// InputSchema is the schema of the arguments, as it is listed.
func (t *Tool) InputSchema() jsontext.Value { return membersOf(t.listed).get("inputSchema") }

type definition struct {
	Name        string         `json:"name"`
	Title       string         `json:"title,omitempty"`
	Description string         `json:"description"`
	InputSchema jsontext.Value `json:"inputSchema"`
	Annotations hints          `json:"annotations"`
}

// hints are always listed in full, because a client assumes that a tool
// without hints is destructive.
type hints struct {
	ReadOnly    bool `json:"readOnlyHint"`
	Destructive bool `json:"destructiveHint"`
	Idempotent  bool `json:"idempotentHint"`
	OpenWorld   bool `json:"openWorldHint"`
}

// setHints fills in missing hints with only what the HTTP method guarantees.
func (t *Tool) setHints(at location, given Annotations) {
	h, r := &t.hints, t.route
	idempotentMethod := r != nil && (r.method == http.MethodPut || r.method == http.MethodDelete)
	h.ReadOnly = valueOr(given.ReadOnly, !t.Write && (r == nil || r.safe()))
	h.Destructive = valueOr(given.Destructive, !h.ReadOnly)
	h.Idempotent = valueOr(given.Idempotent, h.ReadOnly || idempotentMethod)
	h.OpenWorld = valueOr(given.OpenWorld, !t.Local())
	if h.ReadOnly && h.Destructive {
		at.field("destructive").errorf("a read-only tool cannot be destructive: set readOnly or destructive to false")
	}
}

// renderDefinitions encodes both forms of a tool's definition ahead of any tools/list.
func (c *Catalog) renderDefinitions(t *Tool, input jsontext.Value) error {
	d := definition{t.Name, t.Title, t.Description, t.listedSchema(forStrictHosts(input)), t.hints}
	listed, err := json.Marshal(d)
	t.listed, t.portable = listed, listed
	if err != nil || !c.hasDottedName {
		return err
	}
	d.Name = PortableName(t.Name)
	portable, err := json.Marshal(d)
	t.portable = c.portableDescriptions(portable)
	return err
}

func (c *Catalog) portableDescriptions(definition jsontext.Value) jsontext.Value {
	return description.ReplaceAllFunc(definition, func(member []byte) []byte {
		return []byte(c.Portable(string(member)))
	})
}

var (
	// description matches that member in compact JSON, at any depth.
	description = regexp.MustCompile(`[{,]"description":"([^"\\]|\\.)*"`)
	// word matches what may be a tool's name, or a JSON escape that precedes one.
	word = regexp.MustCompile(`\\.|[\w-]+(\.[\w-]+)*`)
)

// Portable applies [PortableName] to the names of the catalog's tools in a text,
// such as its instructions, for a client that was given the portable list.
func (c *Catalog) Portable(text string) string {
	return word.ReplaceAllStringFunc(text, func(name string) string {
		if strings.Contains(name, ".") && c.Lookup(c.prefix+name) != nil {
			return PortableName(name)
		}
		return name
	})
}

// listedSchema is the input schema with the idempotency key added. The key is
// never in required, since it may come in _meta or a header instead.
func (t *Tool) listedSchema(input jsontext.Value) jsontext.Value {
	if t.Idempotency == IdempotencyNone {
		return input
	}
	// It is repeated for every tool that writes, so it is short where it can be.
	advice := "Optional. A unique string for each new action. Send it again on a retry, to act only once."
	if t.Idempotency == IdempotencyRequired {
		advice = "Required. Make up a unique string, such as a UUID, for each new action. Send the same one when you retry, so that the action happens only once."
	}
	key := jsontree.Encode(object{"type": "string", "description": advice})

	// The other keywords and properties keep their order, which a model reads.
	keywords := membersOf(input)
	return keywords.with("properties", membersOf(keywords.get("properties")).with(keyArgument, key).json()).json()
}
