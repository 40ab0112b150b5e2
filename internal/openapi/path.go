package openapi

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// placeholder matches {name}, and the ways in which frameworks say that it
	// spans segments: {+name}, {*name}, {name+}, {name*} and {name=**}.
	placeholder = regexp.MustCompile(`\{[+*]*([^{}=+*]+)(?:[+*]|=[^{}]*)?\}`)
	spanning    = regexp.MustCompile(`^\{[+*]|^[^=]*[+*]\}$|=.*(/|\*\*)`)
	// unsafeInURL matches what a route must have percent-encoded.
	unsafeInURL = regexp.MustCompile(`[^\w.~!$&'()*+,;=:@/%?{}-]+`)
)

// template is the path without the #fragment by which some specifications tell
// two operations of one route apart.
func (o *operation) template() string {
	path, _, _ := strings.Cut(o.path, "#")
	return "/" + strings.TrimPrefix(strings.TrimSpace(path), "/")
}

// readPath goes by the path itself, whose parameters are not always declared.
func (t *tool) readPath(parameters []*node) error {
	for _, match := range placeholder.FindAllStringSubmatch(t.template(), -1) {
		written, name := match[0], match[1]
		if t.pathArgument(name) != nil {
			continue
		}
		var declared *node
		if i := slices.IndexFunc(parameters, func(p *node) bool { return placeOf(p) == inPath && scalar(p.Get("name")) == name }); i >= 0 {
			declared = parameters[i]
		}
		if err := t.addParameter(declared, &argument{wire: name, place: inPath, required: true}); err != nil {
			return err
		}
		if spanning.MatchString(written) || slices.ContainsFunc([]string{"x-multi-segment", "allowReserved", "x-ms-skip-url-encoding"},
			func(flag string) bool { return declared.Get(flag).Bool(false) }) {
			t.span(t.pathArgument(name))
		}
	}
	for _, p := range parameters {
		if name := scalar(p.Get("name")); placeOf(p) == inPath && t.pathArgument(name) == nil {
			t.notef("left out the path parameter %q, which is not in the path", name)
		}
	}
	return nil
}

func (t *tool) pathArgument(wire string) *argument {
	if i := slices.IndexFunc(t.arguments, func(a *argument) bool { return a.place == inPath && a.wire == wire }); i >= 0 {
		return t.arguments[i]
	}
	return nil
}

// span lets an argument keep its slashes, unless it could then spell another
// route, and so get around that tool's rules or its absence.
func (t *tool) span(a *argument) {
	var pattern strings.Builder
	literals := placeholder.Split(t.template(), -1)
	for i, match := range placeholder.FindAllStringSubmatch(t.template(), -1) {
		value := "[^/]+"
		if match[1] == a.wire {
			value = ".+/.+"
		}
		pattern.WriteString(regexp.QuoteMeta(literals[i]) + value)
	}
	spells := regexp.MustCompile("^" + pattern.String() + regexp.QuoteMeta(literals[len(literals)-1]) + "$")
	for _, other := range t.spec.operations {
		if other.method == t.method && other != t.operation && spells.MatchString(other.template()) {
			t.notef("slashes in %q are sent as %%2F, since plain ones could reach %s", a.wire, other.path)
			return
		}
	}
	a.spans = true
}

// routePath is the path as a catalog writes it, with the arguments' names.
func (t *tool) routePath() string {
	path := placeholder.ReplaceAllStringFunc(t.template(), func(written string) string {
		a := t.pathArgument(placeholder.FindStringSubmatch(written)[1])
		if a.spans {
			return "{" + a.name + "...}"
		}
		return "{" + a.name + "}"
	})
	return unsafeInURL.ReplaceAllStringFunc(path, url.PathEscape)
}
