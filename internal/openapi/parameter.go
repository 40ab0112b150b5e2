package openapi

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"mcpgate/catalog"
)

// A place is a part of a request, as a parameter's "in" names it.
type place string

const (
	inPath   place = "path"
	inQuery  place = "query"
	inHeader place = "header"
	inBody   place = "body"
	inForm   place = "formdata" // Swagger's
)

// places are in the order in which arguments keep a name that several have.
var places = []place{inPath, inBody, inQuery, inHeader}

func placeOf(parameter *node) place { return place(strings.ToLower(scalar(parameter.Get("in")))) }

func (t *tool) readParameters(parameters []*node) (err error) {
	_, query, _ := strings.Cut(t.template(), "?")
	fixed, _ := url.ParseQuery(query)
	for _, p := range parameters {
		a := &argument{wire: scalar(p.Get("name")), place: placeOf(p), required: p.Get("required").Bool(false)}
		switch {
		case a.place == inPath || a.place == inBody || a.place == inForm:
		case a.place == inQuery && fixed.Has(a.wire): // the route sends it
		case a.place == inHeader && catalog.SameHeader(a.wire, "Idempotency-Key") && t.writes():
			t.needsKey = a.required
		case a.place == inHeader && catalog.ReservedHeader(a.wire):
			t.notef("left out %s, which belongs to the gateway", a.label())
		case t.spec.isCredential(a.place, a.wire) && a.place == inHeader:
			t.notef("left out %s, which is a credential: set it in the endpoint's upstream.headers", a.label())
		case t.spec.isCredential(a.place, a.wire):
			t.notef("left out %s, which is a credential: the gateway sends those in headers", a.label())
		case a.wire == "":
			err = t.lacks(a.required, "a parameter", "which has no name")
		case a.place != inQuery && a.place != inHeader:
			err = t.lacks(a.required, a.label(), "which is not in the path, the query, a header or the body")
		default:
			err = t.addParameter(p, a)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *argument) label() string {
	if a.place == inBody {
		return fmt.Sprintf("the form field %q", a.wire)
	}
	return fmt.Sprintf("the %s parameter %q", cmp.Or(a.place, "unplaced"), a.wire)
}

// addParameter completes an argument from its parameter, which is nil if undeclared.
func (t *tool) addParameter(p *node, a *argument) (err error) {
	if p.Get("content") != nil {
		return t.lacks(a.required, a.label(), "whose value is a document of its own")
	}
	// Swagger writes a parameter's schema in the parameter itself.
	if a.schema, err = t.convert(a.wire, cmp.Or(p.Get("schema"), p)); err != nil {
		return err
	}
	a.schema.description = cmp.Or(scalar(p.Get("description")), a.schema.description)
	return t.addStyled(a, t.styleOf(p, a.place))
}

// styleOf names a parameter's style as a catalog does, where a catalog has it.
func (t *tool) styleOf(p *node, in place) string {
	style := scalar(p.Get("style"))
	if t.spec.swagger {
		style = cmp.Or(scalar(p.Get("collectionFormat")), "csv")
	}
	if pairs := in == inQuery || in == inBody; pairs && style != "deepObject" && !t.spec.swagger && p.Get("explode").Bool(style == "" || style == "form") {
		return "repeat"
	}
	return cmp.Or(styleNames[style], style)
}

var styleNames = map[string]string{
	"": "comma", "simple": "comma", "form": "comma", "spaceDelimited": "space", "pipeDelimited": "pipe",
	"csv": "comma", "ssv": "space", "pipes": "pipe", "multi": "repeat",
}

// addStyled adds an argument that is sent as text, if its style can carry it.
func (t *tool) addStyled(a *argument, style string) error {
	value := *a.schema // a null is never sent, and counts as absent
	value.nullable, a.schema = false, &value
	pairs := a.place == inQuery || a.place == inBody
	switch {
	case value.binary:
		return t.lacks(a.required, a.label(), "which is a file")
	case style == "label" || style == "matrix":
		return t.lacks(a.required, a.label(), "whose style is "+style)
	case value.untyped():
		value.form = &form{types: []string{"string"}}
	case value.scalar():
	case pairs && style == "deepObject":
		a.style = style
	case pairs && style == "repeat" && len(value.properties) > 0:
		return t.addMembers(a)
	case !value.flat():
		return t.lacks(a.required, a.label(), "which holds objects or nested arrays, and is not a deepObject")
	case pairs && style == "repeat":
	case slices.Contains([]string{"comma", "space", "pipe"}, style):
		a.style = style
	default:
		return t.lacks(a.required, a.label(), "whose style is "+style)
	}
	if slices.ContainsFunc(t.arguments, func(other *argument) bool { return other.place == a.place && other.wire == a.wire }) {
		t.notef("left out a second declaration of %s", a.label())
	} else {
		t.arguments = append(t.arguments, a)
	}
	return nil
}

// addMembers adds an exploded object, which on the wire is only its members.
func (t *tool) addMembers(object *argument) error {
	for _, p := range object.schema.properties {
		a := &argument{wire: p.name, place: object.place, schema: p.schema, required: object.required && slices.Contains(object.schema.required, p.name)}
		var err error
		if p.schema.flat() {
			err = t.addStyled(a, "repeat")
		} else {
			err = t.lacks(a.required, a.label(), "which is an object inside another")
		}
		if err != nil {
			return err
		}
	}
	return nil
}
