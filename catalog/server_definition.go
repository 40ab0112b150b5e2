package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/jsontree"
	"mcpgate/mcpcore"
)

const (
	maxDefinitionBytes = 1 << 20
	// maxDefinitionDepth is well under the 200 levels at which the Python SDK refuses a list.
	maxDefinitionDepth = 64
	// maxPathGrowth bounds the total length of the paths to a definition's values,
	// as a multiple of its size. Reading a schema spells out the path of each part.
	maxPathGrowth = 64
)

// readDefinition splits an entry of tools/list, if it is JSON that every client can read.
func readDefinition(raw jsontext.Value) (members, error) {
	if len(raw) > maxDefinitionBytes {
		return nil, errors.New("its definition is over 1 MiB")
	}
	compact, err := jsontext.AppendFormat(nil, raw)
	switch {
	case err != nil:
		return nil, fmt.Errorf("its definition is not valid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	case jsontext.Value(compact).Kind() != '{':
		return nil, errors.New("its definition is not an object")
	}
	if err := checkBounds(compact); err != nil {
		return nil, err
	}
	return membersOf(compact), nil
}

func checkBounds(valid []byte) error {
	var pathLengths [maxDefinitionDepth + 1]int // of the latest value at each depth
	total := 0
	for in := jsontext.NewDecoder(bytes.NewBuffer(valid)); in.PeekKind() != 0; {
		token, _ := in.ReadToken()
		depth := in.StackDepth()
		if depth > maxDefinitionDepth {
			return fmt.Errorf("its definition is nested deeper than %d levels", maxDefinitionDepth)
		}
		switch parent, count := in.StackIndex(depth); {
		case token.Kind() == '0':
			// The Go SDK refuses a list with a number that is too large for a float.
			_, fits := mcpcore.PlainNumber(token.String())
			if _, err := strconv.ParseFloat(token.String(), 64); err != nil || !fits {
				return fmt.Errorf("a number is too long, at %s", in.StackPointer())
			}
		case token.Kind() == '"' && parent == '{' && count%2 == 1:
			pathLengths[depth] = pathLengths[depth-1] + len(token.String())
		case token.Kind() == '{', token.Kind() == '[':
			pathLengths[depth] = pathLengths[depth-1]
			total += pathLengths[depth]
		case token.Kind() == 't', token.Kind() == 'f':
			total += pathLengths[depth]
		}
	}
	if total > maxPathGrowth*len(valid) {
		return errors.New("the names of its members are too long")
	}
	return nil
}

// A jsonType is a set of JSON's types, by the first character of their values.
type jsonType struct{ kinds, name string }

var (
	aString  = jsonType{`"`, "a string"}
	aNumber  = jsonType{"0", "a number"}
	aBoolean = jsonType{"tf", "true or false"}
	anArray  = jsonType{"[", "an array"}
	anObject = jsonType{"{", "an object"}
	aSchema  = jsonType{"{tf", "a schema"}
)

func (t jsonType) fits(value jsontext.Value) bool {
	return strings.IndexByte(t.kinds, byte(value.Kind())) >= 0
}

// The members whose types the official clients insist on.
var (
	toolTypes = map[string]jsonType{
		"title": aString, "description": aString, "icons": anArray,
		"inputSchema": {"{t", "an object"}, "annotations": anObject, "_meta": anObject,
	}
	annotationTypes = map[string]jsonType{
		"title": aString, "readOnlyHint": aBoolean, "destructiveHint": aBoolean, "idempotentHint": aBoolean, "openWorldHint": aBoolean,
	}
	iconTypes = map[string]jsonType{"src": aString, "mimeType": aString, "sizes": anArray, "theme": aString}
	rootTypes = map[string]jsonType{"$schema": aString, "properties": anObject, "required": anArray}
)

// conform removes the members that stand for nothing, and refuses those of a
// wrong type. Go writes null for an absent list, and PHP [] for an empty object.
func conform(m members, types map[string]jsonType) (members, error) {
	var kept members
	for _, member := range m {
		switch want, known := types[member.Name]; {
		case !known || want.fits(member.Value):
			kept = append(kept, member)
		case member.Value.Kind() != 'n' && string(member.Value) != "[]":
			return nil, fmt.Errorf("%s must be %s", member.Name, want.name)
		}
	}
	return kept, nil
}

// repairDefinition repairs all but a definition's name and schemas.
func repairDefinition(d members) (members, error) {
	if d.get("outputSchema").Kind() == 'n' {
		d = d.without("outputSchema")
	}
	d, err := conform(d, toolTypes)
	if err != nil {
		return nil, fmt.Errorf("its %w", err)
	}
	if raw := d.get("annotations"); raw != nil {
		annotations, err := conform(membersOf(raw), annotationTypes)
		if err != nil {
			return nil, fmt.Errorf("in its annotations, %w", err)
		}
		d = d.with("annotations", annotations.json())
	}
	if raw := d.get("icons"); raw != nil {
		icons := itemsOf(raw)
		for i := range icons {
			if icons[i], err = repairIcon(membersOf(icons[i])); err != nil {
				return nil, fmt.Errorf("in its icons, %w", err)
			}
		}
		d = d.with("icons", mcpcore.Array(icons))
	}
	return d, nil
}

func repairIcon(icon members) (jsontext.Value, error) {
	if sizes := icon.get("sizes"); sizes.Kind() == '"' { // as in a draft of the protocol
		icon = icon.with("sizes", mcpcore.Array([]jsontext.Value{sizes}))
	}
	icon, err := conform(icon, iconTypes)
	switch theme := icon.text("theme"); {
	case err != nil:
		return nil, err
	case icon.get("src") == nil:
		return nil, errors.New("src is required")
	case !allFit(aString, itemsOf(icon.get("sizes"))):
		return nil, errors.New("sizes must hold strings")
	case icon.get("theme") != nil && theme != "light" && theme != "dark":
		return nil, errors.New("theme must be light or dark")
	}
	return icon.json(), nil
}

func allFit(want jsonType, values []jsontext.Value) bool {
	return !slices.ContainsFunc(values, func(value jsontext.Value) bool { return !want.fits(value) })
}

// asObjectSchema gives the root of a schema the form that clients demand.
func asObjectSchema(root members) (members, error) {
	root, err := conform(root, rootTypes)
	if err != nil {
		return nil, err
	}
	if !allFit(aString, itemsOf(root.get("required"))) {
		return nil, errors.New("required must hold strings")
	}
	if given := root.get("type"); given != nil && given.Kind() != 'n' && !bytes.Contains(given, []byte(`"object"`)) {
		return nil, errors.New("type must be object")
	}
	root = root.with("type", jsontree.Encode("object"))

	properties := membersOf(root.get("properties"))
	for i, property := range properties {
		switch value := string(property.Value); {
		case value == "true", value == "null", value == "[]":
			properties[i].Value = jsontext.Value(`{}`)
		case value == "false":
			properties[i].Value = jsontext.Value(`{"not":{}}`)
		case !anObject.fits(property.Value):
			return nil, fmt.Errorf("the property %q must be an object", property.Name)
		}
	}
	if properties != nil {
		root = root.with("properties", properties.json())
	}
	return root, nil
}
