package identity

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
)

// A Mapping says where a caller's attributes are in a JSON object: a route's
// response, or a token's claims.
type Mapping struct {
	// Actor has "id".
	Actor  map[string][]string
	Policy map[string]Test
}

// A Test passes if the value at Path is true or, with Has, if it is that text
// or a list that holds it.
type Test struct {
	Path []string
	Has  string
}

func (t Test) passes(object jsontext.Value) bool {
	value := mcpcore.Select(object, t.Path)
	if t.Has == "" {
		return value.Kind() == 't'
	}
	return slices.Contains(texts(value), t.Has)
}

// texts reads a string or a list of them.
func texts(value jsontext.Value) (list []string) {
	if value.Kind() == '"' {
		return []string{mcpcore.SelectText(value, nil)}
	}
	if json.Unmarshal(value, &list) != nil {
		return nil
	}
	return list
}

// caller prefixes the ID with realm, so that equal ids from different issuers never collide.
func (m Mapping) caller(object jsontext.Value, realm string) (*Caller, error) {
	c := catalog.Caller{Actor: make(map[string]string, len(m.Actor)), Policy: make(map[string]bool, len(m.Policy))}
	for name, path := range m.Actor {
		c.Actor[name] = mcpcore.SelectText(object, path)
	}
	for name, test := range m.Policy {
		c.Policy[name] = test.passes(object)
	}
	if c.Actor["id"] == "" {
		return nil, fmt.Errorf("there is no actor id at %v", m.Actor["id"])
	}
	// Ids of different types, such as user 7 and agent 7, may be equal.
	return &Caller{Caller: c, ID: realm + " " + strconv.Quote(c.Actor["type"]) + " " + c.Actor["id"]}, nil
}
