package catalog

import (
	"bytes"
	"crypto/sha256"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/violation"
	"mcpgate/mcpcore"
)

// These arguments are addressed to the gateway, and never reach an upstream.
const (
	keyArgument  = "idempotencyKey"
	metaArgument = "_meta"
)

// Arguments are those of one call, in the one form that is both checked and sent.
type Arguments struct {
	// IdempotencyKey is the argument of that name, else the one in the
	// arguments' _meta. It is empty if there is none, or the tool takes none.
	IdempotencyKey string

	values object
}

// Read puts a call's arguments in order: it takes out those meant for the
// gateway, resolves synonyms, drops stray nulls and fills in defaults. The
// caller has bounded their depth and their numbers, as [mcpcore.Parse] does.
func (t *Tool) Read(raw jsontext.Value) (*Arguments, *mcpcore.Error) {
	values, ok := decodeObject(raw)
	if !ok {
		return nil, mcpcore.ValidationFailed.Errorf("the arguments must be a JSON object")
	}
	key, err := t.takeKey(values)
	if err != nil {
		return nil, err
	}
	if err := t.resolveSynonyms(values); err != nil {
		return nil, err
	}
	if _, wrong := tidy(values, t.shape, t.guarded); wrong != nil {
		return nil, mcpcore.ValidationFailed.Errorf("%s differs from %s only in letter case: spell it %[2]s",
			violation.Field(wrong.path), mcpcore.Quote(wrong.meant))
	}
	for name, value := range t.defaults {
		if _, given := values[name]; !given {
			values[name] = value
		}
	}
	return &Arguments{IdempotencyKey: key, values: values}, nil
}

func (t *Tool) takeKey(values object) (string, *mcpcore.Error) {
	meta, _ := values[metaArgument].(object)
	given := values[keyArgument]
	if given == nil || given == "" {
		given = meta[keyArgument]
	}
	delete(values, keyArgument)
	delete(values, metaArgument)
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
		value, given := values[s.spelling]
		if !given {
			continue
		}
		delete(values, s.spelling)
		switch other := values[s.argument]; {
		case other == nil:
			values[s.argument] = value
		case value != nil && !bytes.Equal(canonical(value), canonical(other)):
			return mcpcore.ValidationFailed.Errorf("%s is another spelling of %s, and their values differ: send only %[2]s", s.spelling, s.argument)
		}
	}
	return nil
}

// A synonym is another spelling of a declared argument.
type synonym struct{ spelling, argument string }

// A misspelling is a key that an upstream which ignores case would take for
// another, although the checks did not.
type misspelling struct {
	path  []string
	meant string
}

func (m *misspelling) under(step string) *misspelling {
	m.path = slices.Insert(m.path, 0, step)
	return m
}

// tidy drops nulls that stand for absence, writes integers plainly, and looks
// for misspellings, as deep as the schema or the rules know the value.
func tidy(value any, s shape, guarded selection) (any, *misspelling) {
	if len(s) == 0 && len(guarded) == 0 {
		return value, nil
	}
	switch value := value.(type) {
	case number:
		if strings.ContainsAny(string(value), ".eE") && s.mayBe("integer") {
			if whole := plain(value); !strings.Contains(whole, ".") {
				return number(whole), nil
			}
		}
	case []any:
		var item shape
		var wrong *misspelling
		prefix := s.prefix()
		for i := range value {
			if i <= prefix {
				item = s.item(i)
			}
			if value[i], wrong = tidy(value[i], item, guarded); wrong != nil {
				return nil, wrong.under(strconv.Itoa(i))
			}
		}
	case object:
		return value, tidyMembers(value, s, guarded)
	}
	return value, nil
}

func tidyMembers(members object, s shape, guarded selection) (wrong *misspelling) {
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
		} else if members[name], wrong = tidy(members[name], s.member(name), guarded[name]); wrong != nil {
			return wrong.under(name)
		}
	}
	return nil
}

// Fingerprint is equal for two calls that ask for the same thing, however they
// spell it. Replicas share fingerprints, so its bytes must never change.
func (t *Tool) Fingerprint(a *Arguments) [32]byte {
	return sha256.Sum256(canonical([]any{t.Name, a.values}))
}
