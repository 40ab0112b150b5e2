// Package openapi turns an OpenAPI 3.0, 3.1 or Swagger 2.0 specification into
// a catalog. [Parse] and [Spec.Import] do no I/O, and never follow a $ref out
// of the file.
//
// Real specifications often contain errors. This package therefore reads one as
// a plain tree, and only the parts that a request needs, so that an error
// affects only the operations that depend on it.
package openapi

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/printable"
	"mcpgate/internal/yamlfile"
)

type node = yamlfile.Node

// A Spec is a parsed specification.
type Spec struct {
	root *node
	// swagger is set for version 2.0.
	swagger    bool
	operations []*operation
	// repeated lists duplicate keys. The first occurrence is the one that is used.
	repeated yamlfile.Mistakes
}

// Parse reads a specification in JSON or YAML. The name is only for messages.
func Parse(name string, data []byte) (*Spec, error) {
	f := yamlfile.Parse(name, data)
	if f.Root == nil {
		return nil, f.Err()
	}
	s := &Spec{root: f.Root, repeated: f.Mistakes(), swagger: strings.HasPrefix(scalar(f.Root.Get("swagger")), "2")}
	if !s.swagger && !strings.HasPrefix(scalar(f.Root.Get("openapi")), "3") {
		return nil, fmt.Errorf("%s has no field openapi: 3.x or swagger: 2.0: give the specification itself, not a page about it", name)
	}
	s.operations = s.listOperations()
	if len(s.operations) == 0 {
		return nil, fmt.Errorf("%s has no operation under paths: give the file that lists the API's routes", name)
	}
	nameTools(s.operations)
	return s, nil
}

// Title is the API's name for people. It may be empty.
func (s *Spec) Title() string { return printable.Line(scalar(s.root.Get("info").Get("title"))) }

// scalar is the text of a string, or of a number that should have been quoted.
func scalar(n *node) string {
	if n.Kind() == '0' {
		return string(n.JSON())
	}
	return strings.TrimSpace(n.Text())
}

// resolve follows references until it reaches a value.
func (s *Spec) resolve(n *node) (_ *node, err error) {
	for range maxDepth {
		if n.Get("$ref").Kind() != '"' {
			return n, nil
		}
		n, err = s.lookup(n.Get("$ref").Text())
		if err != nil {
			return nil, err
		}
	}
	return nil, errors.New("a $ref leads back to itself")
}

func (s *Spec) lookup(ref string) (*node, error) {
	pointer, local := strings.CutPrefix(ref, "#")
	if !local {
		return nil, fmt.Errorf("$ref %q is outside the file, and is not fetched: bundle the specification into one file", ref)
	}
	if decoded, err := url.PathUnescape(pointer); err == nil {
		pointer = decoded
	}
	target := s.root.Find(slices.Collect(jsontext.Pointer("/" + strings.TrimPrefix(pointer, "/")).Tokens()))
	if target == nil {
		return nil, fmt.Errorf("$ref %q points at nothing", ref)
	}
	return target, nil
}
