package openapi

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// An operation is one method of one path.
type operation struct {
	method, path string
	id           string // its operationId, if any
	name         string // its tool's
	tags         []string
	source       *node
	// item is the path item that holds it, and the one to which that refers.
	item parts
	// broken says why the specification gives no way to call it.
	broken error
}

func (o *operation) route() string { return strings.TrimSpace(o.method + " " + o.path) }

var methods = []string{"get", "head", "post", "put", "patch", "delete", "options", "trace", "query"}

func (s *Spec) listOperations() (all []*operation) {
	for _, path := range s.root.Get("paths").Members() {
		if strings.HasPrefix(path.Key, "x-") {
			continue
		}
		target, err := s.resolve(path)
		if err != nil {
			all = append(all, &operation{path: path.Key, broken: err})
		}
		item := slices.Compact(parts{path, target})
		for _, member := range item.operations() {
			o := &operation{method: strings.ToUpper(member.Key), path: path.Key, item: item}
			if o.source, o.broken = s.resolve(member); o.broken == nil && o.source.Kind() != '{' {
				o.broken = errors.New("the operation is not an object")
			}
			o.broken = cmp.Or(o.broken, err) // what is missing may hold its parameters
			o.id = scalar(o.source.Get("operationId"))
			for _, tag := range o.source.Get("tags").Items() {
				o.tags = append(o.tags, scalar(tag))
			}
			all = append(all, o)
		}
	}
	return all
}

// operations lists those of a path item. Of two with one method, the first counts.
func (p parts) operations() (all []*node) {
	for _, item := range p {
		for _, member := range item.Members() {
			if slices.Contains(methods, strings.ToLower(member.Key)) && p.get(member.Key) == member {
				all = append(all, member)
			}
		}
	}
	return append(all, p.get("additionalOperations").Members()...)
}

func (o *operation) description() string {
	summary := cmp.Or(scalar(o.source.Get("summary")), scalar(o.item.get("summary")))
	text := cmp.Or(scalar(o.source.Get("description")), scalar(o.item.get("description")))
	if !strings.HasPrefix(text, summary) {
		text = summary + "\n\n" + text
	}
	text = cmp.Or(prose(text, maxDescription), "Calls "+o.route()+".")
	if o.source.Get("deprecated").Bool(false) {
		text = "Deprecated. " + text
	}
	return prose(text, maxDescription)
}

// parameters are the operation's own, and those of its path that it does not replace.
func (s *Spec) parameters(o *operation) (all []*node, _ error) {
	for _, written := range slices.Concat(o.item.get("parameters").Items(), o.source.Get("parameters").Items()) {
		p, err := s.resolve(written)
		if err != nil {
			return nil, err
		}
		all = append(slices.DeleteFunc(all, func(earlier *node) bool {
			name, other := scalar(p.Get("name")), scalar(earlier.Get("name"))
			return placeOf(p) == placeOf(earlier) && (name == other || placeOf(p) == inHeader && strings.EqualFold(name, other))
		}), p)
	}
	return all, nil
}
