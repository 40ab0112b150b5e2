package catalog

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"mcpgate/mcpcore/yamlfile"
)

// A route says where each argument goes in a REST request.
type route struct {
	method     string
	path       []pathPart
	fixedQuery string
	query      []string
	hasBody    bool
	notInBody  []string
}

// A pathPart is literal text and the argument, if any, that follows it.
type pathPart struct {
	literal, argument string
	// before and after are the literals that share the argument's segment.
	before, after string
}

var (
	methods     = []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	placeholder = regexp.MustCompile(`\{([^{}/]+)\}`)
	urlText     = regexp.MustCompile(`^([\w.~!$&'()*+,;=:@/-]|%[0-9A-Fa-f]{2})*$`)
)

func parseRoute(text string) (*route, error) {
	words := strings.Fields(text)
	if len(words) != 2 || !strings.HasPrefix(words[1], "/") {
		return nil, errors.New("write a method and a path, such as GET /products/{productId}")
	}
	r := &route{method: strings.ToUpper(words[0])}
	if !slices.Contains(methods, r.method) {
		return nil, fmt.Errorf("the method must be one of %s", strings.Join(methods, ", "))
	}
	path, query, _ := strings.Cut(words[1], "?")
	if r.fixedQuery = query; !urlText.MatchString(query) {
		return nil, errors.New("a query here must be fixed and percent-encoded; arguments are added to it by name")
	}
	sample := placeholder.ReplaceAllString(path, "x")
	if !urlText.MatchString(sample) {
		return nil, errors.New("write each parameter as {name}, and percent-encode other special characters")
	}
	if decoded, _ := url.PathUnescape(sample); hasDotSegment(decoded) || strings.Contains(sample, "//") {
		return nil, errors.New(`the path must not hold "//", "." or ".." segments`)
	}
	literals := placeholder.Split(path, -1)
	for i, match := range placeholder.FindAllStringSubmatch(path, -1) {
		after, _, _ := strings.Cut(literals[i+1], "/")
		before := literals[i][strings.LastIndex(literals[i], "/")+1:]
		r.path = append(r.path, pathPart{literals[i], match[1], before, after})
	}
	r.path = append(r.path, pathPart{literal: literals[len(literals)-1]})
	return r, nil
}

func (r *route) safe() bool { return r.method == http.MethodGet || r.method == http.MethodHead }

// loadRoute reads a tool's route, and gives each argument its place.
func (t *Tool) loadRoute(n *yamlfile.Node) {
	source, body := n.Get("route"), n.Get("body")
	r, err := parseRoute(source.Text())
	if err != nil {
		source.Mistakef("route %q: %v", source.Text(), err)
		return
	}
	t.Route, t.route = source.Text(), r
	queryOnly := r.safe() || r.method == http.MethodDelete && (body == nil || body.Text() == "none")
	r.hasBody = !queryOnly && body.Text() != "none"
	if r.safe() && body != nil && body.Text() != "none" {
		body.Mistakef("a %s has no body: remove body", r.method)
	}
	if t.schema == nil {
		return
	}
	inPath := t.pathArguments(source)
	others := slices.DeleteFunc(t.shape.names(), func(name string) bool { return slices.Contains(inPath, name) })
	if queryOnly {
		n.Get("query").Mistakef("a %s sends every argument that is not in its path in the query: remove query", r.method)
		for _, name := range others {
			t.addToQuery(name, source)
		}
		return
	}
	for _, item := range n.Get("query").Items() {
		if slices.Contains(others, item.Text()) {
			t.addToQuery(item.Text(), item)
		} else {
			item.Mistakef("query names %q, which must be in input.properties and not in the path", item.Text())
		}
	}
	if r.notInBody = r.query; body.Text() != "all" {
		r.notInBody = slices.Concat(r.query, inPath)
	}
	for _, name := range others {
		if !r.hasBody && !slices.Contains(r.query, name) {
			body.Mistakef("with no body, the argument %q is never sent: list it in query, or remove it", name)
		}
	}
}

func (t *Tool) pathArguments(at *yamlfile.Node) []string {
	var names []string
	for _, part := range t.route.path[:len(t.route.path)-1] {
		name := part.argument
		names = append(names, name)
		_, defaulted := t.defaults[name]
		switch argument := t.shape.member(name); {
		case !t.shape.declares(name):
			at.Mistakef("the path parameter {%s} is not declared: add it to input.properties and input.required", name)
		case !t.shape.requires(name) && !defaulted:
			at.Mistakef("the path parameter {%s} is optional: add it to input.required", name)
		case argument.mayBe("object") || argument.mayBe("array"):
			at.Mistakef("the path parameter {%s} must be a string, a number or a boolean", name)
		}
	}
	return names
}

func (t *Tool) addToQuery(name string, at *yamlfile.Node) {
	argument := t.shape.member(name)
	if item := argument.item(argument.prefix()); argument.mayBe("object") || item.mayBe("object") || item.mayBe("array") {
		at.Mistakef("the argument %q goes in the query, which cannot carry objects or nested arrays: flatten it, or send it in a body", name)
	}
	if fixed, _ := url.ParseQuery(t.route.fixedQuery); fixed.Has(name) {
		at.Mistakef("%q is both an argument and fixed in the route's query: remove one", name)
	}
	t.route.query = append(t.route.query, name)
}
