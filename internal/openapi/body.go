package openapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mcpgate/catalog"
)

// A mediaType is one content type in which an operation accepts its body.
type mediaType struct {
	contentType string
	schema      *node
	// encoding gives the styles of a form's fields.
	encoding *node
}

func (t *tool) readBody(parameters []*node) error {
	var mediaTypes []mediaType
	var fields []*node
	body, err := t.spec.resolve(t.source.Get("requestBody"))
	if err != nil {
		return err
	}
	for _, media := range body.Get("content").Members() {
		mediaTypes = append(mediaTypes, mediaType{media.Key, media.Get("schema"), media.Get("encoding")})
	}
	for _, p := range parameters {
		switch locationOf(p) {
		case inForm:
			fields = append(fields, p)
		case inBody:
			body = p
			for _, contentType := range t.consumes("application/json") {
				mediaTypes = append(mediaTypes, mediaType{contentType: contentType, schema: p.Get("schema")})
			}
		}
	}

	isRequired := func(n *node) bool { return n.Get("required").Bool(false) }
	switch {
	case len(mediaTypes) == 0 && len(fields) == 0:
		return nil
	case !t.writes():
		return t.omit(isRequired(body) || slices.ContainsFunc(fields, isRequired), "a body", "which a "+t.method+" cannot have")
	case len(mediaTypes) == 0:
		return t.addFormParameters(fields)
	}
	chosen, encoding, err := choose(mediaTypes)
	if err != nil {
		return err // the operation is useless without its body, even if that is marked optional
	}
	value, err := t.convert("body", chosen.schema)
	if err != nil {
		return err
	}
	t.contentType = chosen.contentType
	switch {
	case encoding == catalog.Form:
		return t.addForm(value, chosen.encoding)
	case encoding == catalog.JSON && value.binary:
		return fmt.Errorf("its body is a file, as %s", chosen.contentType)
	case encoding == catalog.JSON && value.record():
		for _, p := range value.properties {
			t.arguments = append(t.arguments, &argument{apiName: p.name, location: inBody, schema: p.schema, required: slices.Contains(value.required, p.name)})
		}
		return nil
	case encoding == catalog.Text && !slices.Equal(value.types, []string{"string"}):
		value.shape = &shape{types: []string{"string"}}
	}
	value.description = cmp.Or(scalar(body.Get("description")), value.description)
	t.arguments = append(t.arguments, &argument{apiName: "body", location: inBody, schema: value, required: isRequired(body), whole: true})
	return nil
}

// consumes lists the media types of a Swagger operation.
func (t *tool) consumes(fallback string) (types []string) {
	for _, item := range cmp.Or(t.source.Get("consumes"), t.spec.root.Get("consumes")).Items() {
		types = append(types, scalar(item))
	}
	if len(types) == 0 {
		return []string{fallback}
	}
	return types
}

// choose prefers plain JSON, then other JSON, then a form, then text.
func choose(mediaTypes []mediaType) (best mediaType, encoding catalog.Encoding, _ error) {
	var refused []string
	for _, o := range mediaTypes {
		if slices.Contains([]string{"*/*", "application/*", "application/*+json"}, o.contentType) {
			o.contentType = "application/json"
		}
		switch e, ok := catalog.EncodingOf(o.contentType); {
		case !ok:
			refused = append(refused, o.contentType)
		case best.contentType == "" || e < encoding || o.contentType == "application/json" && best.contentType != o.contentType:
			best, encoding = o, e
		}
	}
	if best.contentType == "" {
		return best, 0, fmt.Errorf("its body is %s, and a tool sends JSON, a URL-encoded form or text", strings.Join(refused, " or "))
	}
	return best, encoding, nil
}

func (t *tool) addForm(value *schema, encoding *node) error {
	if len(value.properties) == 0 && !value.record() {
		return t.omit(true, "a form", "whose fields have no names")
	}
	if !value.record() {
		t.notef("the form has only its named fields, and the rules between them are left to the API")
	}
	for _, p := range value.properties {
		a := &argument{apiName: p.name, location: inBody, schema: p.schema, required: slices.Contains(value.required, p.name)}
		style := t.styleOf(encoding.Get(p.name), inBody)
		var err error
		if encoding.Get(p.name) == nil && !p.schema.flat() {
			err = t.omit(a.required, a.label(), "which holds objects or nested arrays, and is not a deepObject")
		} else {
			err = t.addStyled(a, style)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addFormParameters reads a form that Swagger describes as formData parameters.
func (t *tool) addFormParameters(fields []*node) error {
	t.contentType = "application/x-www-form-urlencoded"
	types := t.consumes(t.contentType)
	if slices.ContainsFunc(fields, func(p *node) bool { return scalar(p.Get("type")) == "file" }) ||
		slices.Contains(types, "multipart/form-data") && !slices.Contains(types, t.contentType) {
		_, _, err := choose([]mediaType{{contentType: "multipart/form-data"}})
		return err
	}
	for _, p := range fields {
		if err := t.addParameter(p, &argument{apiName: scalar(p.Get("name")), location: inBody, required: p.Get("required").Bool(false)}); err != nil {
			return err
		}
	}
	return nil
}
