package catalog

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/jsontree"
	"mcpgate/internal/violation"
	"mcpgate/mcpcore"
)

// These arguments are addressed to the gateway, and never reach an upstream,
// unless the tool of an MCP server declares them.
const (
	keyArgument  = "idempotencyKey"
	metaArgument = "_meta"
)

func isGatewayArgument(name string) bool { return name == keyArgument || name == metaArgument }

type (
	object = jsontree.Object
	number = jsontree.Number
)

// Arguments are the normalized arguments of one call. The same values are
// checked and then sent.
type Arguments struct {
	// IdempotencyKey is the argument of that name, else the one in the
	// arguments' _meta. It is empty if there is none, or the tool takes none.
	IdempotencyKey string
	// ChangedByServerSchema is set if the schema of an MCP server's tool made them differ from what was sent.
	ChangedByServerSchema bool

	values object
	bytes  int            // as they were sent
	sent   jsontext.Value // canonical, and set only if the tool takes a key
	// converted is sent after conversion. It is nil if that changed nothing.
	converted jsontext.Value
	// unreadable is as in a converter.
	unreadable *mcpcore.Error
}

// JSON returns the arguments as an object, without those meant for the gateway.
func (a *Arguments) JSON() jsontext.Value { return jsontree.Encode(a.values) }

// Read normalizes a call's arguments: it removes those meant for the gateway,
// resolves synonyms, converts types, drops what means "absent" and fills in defaults.
// The caller must have limited the depth and the size of numbers, as [mcpcore.Parse] does.
func (t *Tool) Read(raw jsontext.Value) (*Arguments, *mcpcore.Error) {
	a, err := t.ReadAsSent(raw)
	if err != nil {
		return nil, err
	}
	var before jsontext.Value
	if t.server != nil {
		before = a.JSON()
	}
	if err := t.normalize(a); err != nil {
		return nil, err
	}
	a.ChangedByServerSchema = before != nil && !bytes.Equal(before, a.JSON())
	for name, value := range t.defaults {
		if _, given := a.values[name]; !given {
			a.values[name] = value
		}
	}
	return a, nil
}

// ReadAsSent only removes the arguments that are meant for the gateway. That is
// enough to recognize a retry, and not enough to check or send a call.
func (t *Tool) ReadAsSent(raw jsontext.Value) (*Arguments, *mcpcore.Error) {
	decoded, _ := jsontree.Decode(raw) // nil on an error
	values, ok := decoded.(object)
	if !ok {
		return nil, mcpcore.ValidationFailed.Errorf("the arguments must be a JSON object")
	}
	key, err := t.takeKey(values)
	if err != nil {
		return nil, err
	}
	a := &Arguments{IdempotencyKey: key, values: values, bytes: len(raw)}
	if t.Idempotency != IdempotencyNone {
		a.sent = jsontree.Canonical(values)
	}
	return a, nil
}

func (t *Tool) normalize(a *Arguments) *mcpcore.Error {
	if err := t.resolveSynonyms(a.values); err != nil {
		return err
	}
	if !t.ExactArguments {
		t.convertArguments(a)
	}
	if err := t.checkCost(a); err != nil {
		return err
	}
	values := a.values
	schema, shape := t.schemaFor(values)
	if schema == nil && len(t.rules)+len(t.AuditedArguments) == 0 {
		return nil
	}
	if _, wrong := normalize(values, shape, t.guarded); wrong != nil && !t.leftToServer() {
		return mcpcore.ValidationFailed.Errorf("%s differs from %s only in letter case: spell it %[2]s",
			violation.Field(wrong.path), mcpcore.Quote(wrong.meant))
	}
	return nil
}

func (t *Tool) takeKey(values object) (string, *mcpcore.Error) {
	meta, _ := values[metaArgument].(object)
	given := values[keyArgument]
	if own, isNumber := given.(number); isNumber && t.ownsKey {
		given = jsontree.Plain(own)
	}
	if _, isText := given.(string); given == nil || given == "" || t.ownsKey && !isText {
		given = meta[keyArgument]
	}
	if !t.ownsKey {
		delete(values, keyArgument)
	}
	if !t.ownsMeta {
		delete(values, metaArgument)
	}
	if given == nil || t.Idempotency == IdempotencyNone {
		return "", nil
	}
	key, ok := given.(string)
	if !ok {
		return "", mcpcore.ValidationFailed.Errorf("%s must be a string, such as a UUID", keyArgument)
	}
	return key, nil
}

func (t *Tool) resolveSynonyms(values object) *mcpcore.Error {
	for _, s := range t.synonyms {
		value, given := values[s.Spelling]
		if !given {
			continue
		}
		delete(values, s.Spelling)
		switch other := values[s.Argument]; {
		case other == nil:
			values[s.Argument] = value
		case value != nil && !bytes.Equal(jsontree.Canonical(value), jsontree.Canonical(other)):
			return mcpcore.ValidationFailed.Errorf("%s is another spelling of %s, and their values differ: send only %[2]s", s.Spelling, s.Argument)
		}
	}
	return nil
}

// A misspelling is a key that differs from a known name only in letter case. It
// would escape that name's checks, and many upstreams would read it as that name.
type misspelling struct {
	path  []string
	meant string
}

func (m *misspelling) under(step string) *misspelling {
	m.path = slices.Insert(m.path, 0, step)
	return m
}

// normalize drops nulls that mean "absent", rewrites integers such as 1e1 as 10,
// and looks for misspellings. It changes value in place, and descends only as
// far as the schema or the rules describe it.
func normalize(value any, s shape, guarded selection) (any, *misspelling) {
	if len(s) == 0 && len(guarded) == 0 {
		return value, nil
	}
	switch value := value.(type) {
	case number:
		if strings.ContainsAny(string(value), ".eE") && s.mayBe("integer") {
			if whole := jsontree.Plain(value); !strings.Contains(whole, ".") {
				return number(whole), nil
			}
		}
	case []any:
		var item shape
		prefix := s.prefix()
		for i := range value {
			if i <= prefix {
				item = s.item(i)
			}
			normalized, wrong := normalize(value[i], item, guarded)
			if wrong != nil {
				return nil, wrong.under(strconv.Itoa(i))
			}
			value[i] = normalized
		}
	case object:
		return value, normalizeMembers(value, s, guarded)
	}
	return value, nil
}

func normalizeMembers(members object, s shape, guarded selection) *misspelling {
	var known []string
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if _, exact := guarded[name]; !exact && !s.declares(name) {
			if known == nil {
				known = append(slices.Sorted(maps.Keys(guarded)), s.names()...)
			}
			for _, meant := range known {
				if strings.EqualFold(name, meant) {
					return &misspelling{[]string{name}, meant}
				}
			}
		}
		if members[name] == nil && s.refusesNull(name) {
			delete(members, name)
			continue
		}
		normalized, wrong := normalize(members[name], s.member(name), guarded[name])
		if wrong != nil {
			return wrong.under(name)
		}
		members[name] = normalized
	}
	return nil
}
