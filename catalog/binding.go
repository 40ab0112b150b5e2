package catalog

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcpgate/internal/yamlfile"
)

// A placer gives each of a tool's arguments its place in the request.
type placer struct {
	*Tool
	source *yamlfile.Node
	// free are the declared arguments that have no place yet.
	free []string
	// renamed and styled are the arguments for whose place those settings count.
	renamed, styled []string
}

func (t *Tool) loadRoute(n *yamlfile.Node) {
	source := n.Get("route")
	r, err := parseRoute(source.Text())
	if err != nil {
		source.Mistakef("route %q: %v", source.Text(), err)
		return
	}
	t.Route, t.route = source.Text(), r
	r.loadBody(n)
	if t.schema == nil {
		return
	}
	p := placer{Tool: t, source: n, free: t.shape.names()}
	inPath := p.placePath()
	p.placeHeaders()
	p.placeQuery()
	p.placeBody(inPath)
	for _, entry := range n.Get("rename").Members() {
		if !slices.Contains(p.renamed, entry.Key) {
			entry.Mistakef("rename names %q, which is not an argument in the query or a member of the body: write {argument: name}", entry.Key)
		}
	}
	for _, entry := range n.Get("styles").Members() {
		if !slices.Contains(p.styled, entry.Key) {
			entry.Mistakef("styles names %q, which is not an argument in the path, the query, a header or a form: remove it", entry.Key)
		}
	}
}

// loadBody reads whether there is a body, and of what kind.
func (r *route) loadBody(n *yamlfile.Node) {
	mode, whole, contentType := n.Get("body"), n.Get("bodyArgument"), n.Get("contentType")
	if mode != nil {
		whole.Mistakef("a tool has body or bodyArgument: remove one")
	}
	switch asked := cmp.Or(mode, whole); {
	case mode.Text() == "none" || asked == nil && (r.safe() || r.method == http.MethodDelete):
		contentType.Mistakef("this request has no body: remove contentType")
		return
	case r.safe():
		asked.Mistakef("a %s has no body: remove %s", r.method, asked.Key)
		return
	}
	r.body = &body{contentType: cmp.Or(contentType.Text(), "application/json"), whole: whole.Text()}
	var known bool
	switch r.body.encoding, known = EncodingOf(r.body.contentType); {
	case !known:
		contentType.Mistakef("contentType %q cannot be written: use a JSON type, application/x-www-form-urlencoded or a text/ type", contentType.Text())
	case r.body.encoding == Text && whole == nil:
		contentType.Mistakef("a text body is one argument: name it in bodyArgument")
	case r.body.encoding == Form:
		whole.Mistakef("a form is made of named arguments: remove bodyArgument")
	}
}

// take reports whether an argument was free.
func (p *placer) take(argument string) bool {
	i := slices.Index(p.free, argument)
	if i >= 0 {
		p.free = slices.Delete(p.free, i, i+1)
	}
	return i >= 0
}

func (p *placer) placePath() (arguments []string) {
	at := p.source.Get("route")
	for i, part := range p.route.path[:len(p.route.path)-1] {
		name := part.argument
		_, defaulted := p.defaults[name]
		if !p.shape.declares(name) {
			at.Mistakef("the path parameter {%s} is not declared: add it to input.properties and input.required", name)
		} else if !p.shape.requires(name) && !defaulted {
			at.Mistakef("the path parameter {%s} is optional: add it to input.required", name)
		}
		p.route.path[i].field = p.slot(name, "the path", at)
		if p.take(name) {
			arguments = append(arguments, name)
		}
	}
	return arguments
}

func (p *placer) placeHeaders() {
	for _, entry := range p.source.Get("headers").Members() {
		f := p.slot(entry.Key, "a header", entry)
		switch f.name = strings.ToLower(entry.Text()); {
		case !p.take(entry.Key):
			entry.Mistakef("headers names %q, which must be in input.properties and not in the path: write {argument: Header-Name}", entry.Key)
		case !httpToken.MatchString(entry.Text()):
			entry.Mistakef("%q is not a header name: use letters, digits and hyphens", entry.Text())
		case ReservedHeader(f.name):
			entry.Mistakef("the header %s belongs to the gateway, so no argument may fill it: remove it", entry.Text())
		case slices.ContainsFunc(p.Headers, func(other string) bool { return SameHeader(other, f.name) }):
			entry.Mistakef("two arguments fill the header %s: remove one", entry.Text())
		}
		p.route.headers, p.Headers = append(p.route.headers, f), append(p.Headers, f.name)
	}
}

func (p *placer) placeQuery() {
	r, listed := p.route, p.source.Get("query")
	fixed, _ := url.ParseQuery(r.fixedQuery)
	add := func(argument string, at *yamlfile.Node) {
		f := p.pair(argument, "the query", at)
		if fixed.Has(f.name) {
			at.Mistakef("%q is both an argument and fixed in the route's query: remove one", f.name)
		}
		r.query = append(r.query, f)
	}
	if r.body == nil && (r.safe() || r.method == http.MethodDelete) {
		listed.Mistakef("a %s sends every argument that is not in its path in the query: remove query", r.method)
		for _, argument := range p.free {
			add(argument, p.source.Get("route"))
		}
		p.free, listed = nil, nil
	}
	for _, item := range listed.Items() {
		if p.take(item.Text()) {
			add(item.Text(), item)
		} else {
			item.Mistakef("query names %q, which must be in input.properties and not in the path or a header", item.Text())
		}
	}
	p.checkDistinct(r.query)
}

func (p *placer) placeBody(inPath []string) {
	b, mode, whole := p.route.body, p.source.Get("body"), p.source.Get("bodyArgument")
	if b == nil || whole != nil {
		if b != nil && !p.take(b.whole) {
			whole.Mistakef("bodyArgument names %q, which must be in input.properties and have no other place", b.whole)
		}
		for _, argument := range p.free {
			mode.Mistakef("with no body, the argument %q is never sent: list it in query, or remove it", argument)
			whole.Mistakef("the argument %q is never sent: list it in query, or remove it", argument)
		}
		return
	}
	if mode.Text() == "all" {
		p.free = append(p.free, inPath...)
	}
	b.without = p.shape.names()
	var fields []field
	for _, argument := range p.free {
		f := p.named(argument)
		if b.encoding == Form {
			f = p.pair(argument, "a form", p.source.Get("contentType"))
		}
		if fields = append(fields, f); b.encoding == Form || f.name != argument {
			b.fields = append(b.fields, f)
		} else {
			b.without = slices.DeleteFunc(b.without, func(name string) bool { return name == argument })
		}
	}
	p.checkDistinct(fields)
}
