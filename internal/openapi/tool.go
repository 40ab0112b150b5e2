package openapi

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
)

// A tool is an operation on its way into the catalog.
type tool struct {
	*operation
	*converter
	// server is the one of the specification's that the upstream stands for.
	server    url.URL
	arguments []*argument
	// contentType is empty if the request has no body.
	contentType string
	// needsKey says that the API demands an Idempotency-Key.
	needsKey bool
}

// An argument is a parameter, a member of the body, or the whole body.
type argument struct {
	// name is what a model writes, and wire what the API reads.
	name, wire string
	place      place
	schema     *schema
	required   bool
	style      string // as a catalog names it, or empty for the default
	spans      bool   // it keeps its slashes in a path
	whole      bool   // it is the body
}

func (t *tool) read() error {
	if t.broken != nil {
		return t.broken
	}
	if !slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}, t.method) {
		return fmt.Errorf("a tool cannot send the method %s", t.method)
	}
	if err := t.checkServer(); err != nil {
		return err
	}
	parameters, err := t.spec.parameters(t.operation)
	if err != nil {
		return err
	}
	for _, step := range []func([]*node) error{t.readPath, t.readParameters, t.readBody} {
		if err := step(parameters); err != nil {
			return err
		}
	}
	nameArguments(t.arguments)
	return nil
}

// lacks deals with a part of the request that a tool cannot send: without an
// optional one, the tool is still of use.
func (t *tool) lacks(required bool, part, reason string) error {
	if required {
		return fmt.Errorf("it needs %s, %s", part, reason)
	}
	t.notef("left out %s, %s", part, reason)
	return nil
}

func (t *tool) writes() bool { return t.method != http.MethodGet && t.method != http.MethodHead }

// secretive matches the writes whose results are likely to hold a new credential.
var secretive = regexp.MustCompile(`(?i)token|secret|password|credential|key|oauth|login|session`)

func (t *tool) render() *yamlNode {
	input := &form{types: []string{"object"}, closed: true}
	var query []string
	var headers, rename, styles mapping
	var whole string
	for _, a := range t.arguments {
		input.properties = append(input.properties, property{a.name, a.schema})
		if a.required {
			input.required = append(input.required, a.name)
		}
		if a.style != "" {
			styles = styles.with(a.name, text(a.style))
		}
		switch {
		case a.place == inHeader:
			headers = headers.with(a.name, text(a.wire))
		case a.whole:
			whole = a.name
		case a.place != inPath && a.name != a.wire:
			rename = rename.with(a.name, text(a.wire))
		}
		if a.place == inQuery {
			query = append(query, a.name)
		}
	}

	m := mapping{}.with("name", text(t.name)).with("description", text(t.description())).with("route", text(t.method+" "+t.routePath()))
	hasBody, usuallyHasBody := t.contentType != "", t.writes() && t.method != http.MethodDelete
	if hasBody || usuallyHasBody {
		m = m.with("query", texts(query))
	}
	m = m.with("headers", headers.flow())
	switch {
	case whole != "":
		m = m.with("bodyArgument", text(whole))
	case hasBody && !usuallyHasBody:
		m = m.with("body", text("rest"))
	case usuallyHasBody && !hasBody:
		m = m.with("body", text("none"))
	}
	if hasBody && t.contentType != "application/json" {
		m = m.with("contentType", text(t.contentType))
	}
	m = m.with("rename", rename.flow()).with("styles", styles.flow())
	if t.writes() && t.needsKey {
		m = m.with("idempotency", text("required"))
	}
	if t.writes() && t.method != http.MethodDelete && secretive.MatchString(t.id+" "+t.path) {
		m = m.with("secretResult", boolean(true))
	}
	return m.with("input", renderInput(input)).block()
}
