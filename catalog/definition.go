package catalog

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/yamlfile"
)

// Definition is the tool's entry in tools/list, which the caller must not
// change. The portable one spells tool names with underscores for dots.
func (t *Tool) Definition(portable bool) jsontext.Value {
	if portable {
		return t.portable
	}
	return t.listed
}

type definition struct {
	Name        string         `json:"name"`
	Title       string         `json:"title,omitempty"`
	Description string         `json:"description"`
	InputSchema jsontext.Value `json:"inputSchema"`
	Annotations hints          `json:"annotations"`
}

// hints are always listed in full, because MCP's defaults surprise: a tool
// that says nothing is taken to be destructive.
type hints struct {
	ReadOnly    bool `json:"readOnlyHint"`
	Destructive bool `json:"destructiveHint"`
	Idempotent  bool `json:"idempotentHint"`
	OpenWorld   bool `json:"openWorldHint"`
}

// loadHints promises only what the catalog or the HTTP method does.
func (t *Tool) loadHints(n *yamlfile.Node) {
	h, r := &t.hints, t.route
	h.ReadOnly = n.Get("readOnly").Bool(!t.Write && (r == nil || r.safe()))
	h.Destructive = n.Get("destructive").Bool(!h.ReadOnly)
	h.Idempotent = n.Get("idempotent").Bool(h.ReadOnly || r != nil && (r.method == http.MethodPut || r.method == http.MethodDelete))
	h.OpenWorld = n.Get("openWorld").Bool(r != nil)
	if h.ReadOnly && h.Destructive {
		n.Get("destructive").Mistakef("a read-only tool cannot be destructive: set readOnly or destructive to false")
	}
}

func (c *Catalog) render(t *Tool) (err error) {
	d := definition{t.Name, t.Title, t.Description, t.listedSchema(), t.hints}
	if t.listed, err = json.Marshal(d); err != nil {
		return err
	}
	if !c.dotted {
		t.portable = t.listed
		return nil
	}
	d.Name = PortableName(t.Name)
	t.portable, err = json.Marshal(d)
	t.portable = description.ReplaceAllFunc(t.portable, func(member []byte) []byte {
		return []byte(c.Portable(string(member)))
	})
	return err
}

var (
	// description matches that member in compact JSON, at any depth.
	description = regexp.MustCompile(`[{,]"description":"([^"\\]|\\.)*"`)
	// word matches what may be a tool's name, or a JSON escape that precedes one.
	word = regexp.MustCompile(`\\.|[\w-]+(\.[\w-]+)*`)
)

// Portable respells the names of the catalog's tools in a text, such as its
// instructions, for a client that was given the portable list.
func (c *Catalog) Portable(text string) string {
	return word.ReplaceAllStringFunc(text, func(name string) string {
		if strings.Contains(name, ".") && c.Lookup(name) != nil {
			return PortableName(name)
		}
		return name
	})
}

// listedSchema is the input schema with the idempotency key added. The key is
// never in required, since it may come in _meta or a header instead.
func (t *Tool) listedSchema() jsontext.Value {
	if t.Idempotency == IdempotencyNone {
		return t.input.JSON()
	}
	advice := "Optional, and makes a retry safe."
	if t.Idempotency == IdempotencyRequired {
		advice = "Required."
	}
	advice += " Make up a unique string, such as a UUID, for each new action. Send the same one when you retry, so that the action happens only once."
	key := member(keyArgument, encode(object{"type": "string", "description": advice}))

	var keywords, properties []string
	for _, property := range t.input.Get("properties").Members() {
		properties = append(properties, member(property.Key, property.JSON()))
	}
	position := len(t.input.Members())
	for i, keyword := range t.input.Members() {
		if keyword.Key == "properties" {
			position = i
		} else {
			keywords = append(keywords, member(keyword.Key, keyword.JSON()))
		}
	}
	return joinMembers(slices.Insert(keywords, position, member("properties", joinMembers(append(properties, key)))))
}

func member(name string, value []byte) string { return string(encode(name)) + ":" + string(value) }

func joinMembers(members []string) []byte { return []byte("{" + strings.Join(members, ",") + "}") }
