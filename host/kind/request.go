package kind

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"mcpgate/host/fault"
	"mcpgate/internal/jsontree"
	"mcpgate/mcpcore"
)

// A requestTemplate is the spec of an http tool.
type requestTemplate struct {
	method            string
	host, path, query template
	headers           map[string]template
	// body is the text of the body, which escapeBody suits.
	body       template
	escapeBody escaper
	bodyIsJSON bool
	// response is json, text, or empty to go by its Content-Type.
	response string

	placeholders []*placeholder
}

var (
	methods = []string{"GET", "POST", "PUT", "PATCH", "DELETE"}
	// connectionHeaders would change where a request goes, or where it ends.
	connectionHeaders = []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Te", "Trailer", "Accept-Encoding"}
	singleBraces      = regexp.MustCompile(`(^|[^{])\{(\w+)\}`)
	// notInURL must be encoded. Else net/url would encode the whole path anew, and turn an argument's %2F into a slash.
	notInURL = regexp.MustCompile(`[^\w.~!$&'()*+,;=:@/?%\[\]-]`)
)

func (r *reader) readRequest(s *Spec) {
	t := &requestTemplate{headers: map[string]template{}}
	s.request = t
	given := r.read("method", &t.method, "a string")
	if t.method = strings.ToUpper(t.method); given && !slices.Contains(methods, t.method) {
		r.invalid("method", "is %s; make it one of %s", mcpcore.Quote(t.method), strings.Join(methods, ", "))
	}
	if r.read("response", &t.response, `"json" or "text"`) && t.response != "json" && t.response != "text" {
		r.invalid("response", `is %s; make it "json" or "text"`, mcpcore.Quote(t.response))
	}
	r.readURL(t)
	r.readHeaders(t)
	r.readBody(t)

	for _, p := range t.placeholders {
		if p.isSecret() && !slices.Contains(s.Secrets, p.path[1]) {
			s.Secrets = append(s.Secrets, p.path[1])
		}
	}
	if len(s.Secrets) > 0 && slices.ContainsFunc(t.host, func(p part) bool { return p.placeholder != nil && !p.isSecret() }) {
		r.invalid("url", "takes its host from an argument, so a caller could send your secret anywhere; write the host out, with a / after it")
	}
	if s.Schema == nil {
		s.Schema = r.inferSchema(t.placeholders)
	}
}

func (r *reader) template(t *requestTemplate, field, text string) template {
	parsed, err := parseTemplate(text)
	if err != nil {
		r.invalid(field, "%v", err)
	}
	for _, p := range parsed {
		if p.placeholder != nil {
			t.placeholders = append(t.placeholders, p.placeholder)
		}
	}
	return parsed
}

func (r *reader) readURL(t *requestTemplate) {
	var text string
	if !r.read("url", &text, "a string") {
		return
	}
	scheme, text, _ := strings.Cut(strings.TrimSpace(text), "://")
	if !strings.EqualFold(scheme, "https") {
		r.add("url", fault.HostNotAllowed.Errorf("url does not start with https://; give an absolute https URL"))
		return
	}
	if single := singleBraces.FindStringSubmatch(text); single != nil {
		r.invalid("url", "has {%s}; write a placeholder with two braces, as {{ %s }}", single[2], single[2])
	}
	before := len(r.problems)
	whole, _ := r.template(t, "url", text).cutBefore("#")
	host, rest := whole.cutBefore("/?")
	for i := range rest {
		rest[i].text = notInURL.ReplaceAllStringFunc(rest[i].text, percentEncode)
	}
	t.host = host
	t.path, t.query = rest.cutBefore("?")

	switch parsed, err := url.Parse("https://" + t.host.sample() + t.path.sample()); {
	case len(r.problems) > before:
	case err != nil || parsed.Hostname() == "" || hasDotSegment(parsed.Path):
		r.invalid("url", "is not well formed; write it as https://api.example.com/items/{{ id }}")
	case parsed.User != nil:
		r.invalid("url", "holds a user name or password; send them in an Authorization header, from a secret")
	}

	query := r.texts("query")
	for _, name := range sortedKeys(query) {
		separator := "&"
		if t.query == nil {
			separator = "?"
		}
		t.query = append(t.query, part{text: separator + percentEncode(name) + "="})
		for _, p := range r.template(t, "query."+name, query[name]) {
			t.query = append(t.query, part{percentEncode(p.text), p.placeholder})
		}
	}
}

// TemplateArguments returns the arguments that an http tool's placeholders read.
func (s *Spec) TemplateArguments() (names []string) {
	if s.request == nil {
		return nil
	}
	for _, p := range s.request.placeholders {
		if p.isArgument() && !slices.Contains(names, p.path[0]) {
			names = append(names, p.path[0])
		}
	}
	return names
}

// fixedHost returns the URL's host, unless that has a placeholder.
func (t *requestTemplate) fixedHost() (_ string, ok bool) {
	if len(t.host) != 1 || t.host[0].placeholder != nil {
		return "", false
	}
	return (&url.URL{Host: t.host[0].text}).Hostname(), true
}

func (r *reader) readHeaders(t *requestTemplate) {
	headers := r.texts("headers")
	for _, name := range sortedKeys(headers) {
		switch field, canonical := "headers."+name, http.CanonicalHeaderKey(name); {
		case !httpguts.ValidHeaderFieldName(name):
			r.invalid(field, "is not a header's name; use letters, digits and hyphens")
		case slices.Contains(connectionHeaders, canonical):
			r.invalid(field, "is set by the host; leave it out")
		case strings.ContainsFunc(headers[name], isControl):
			r.invalid(field, "has a control character; write it on one line")
		default:
			t.headers[canonical] = r.template(t, field, headers[name])
		}
	}
}

// readBody takes any JSON, whose strings are templates. A string alone is the text of the body.
func (r *reader) readBody(t *requestTemplate) {
	body := r.fields["body"]
	if body == nil {
		return
	}
	if t.method == "GET" || t.method == "DELETE" {
		r.invalid("body", "cannot be sent with %s; use query, or another method", t.method)
	}
	contentType := strings.ToLower(t.headers["Content-Type"].sample())
	isForm := strings.Contains(contentType, "x-www-form-urlencoded")
	switch text := asText(body); {
	case body.Kind() != '"' && isForm:
		r.invalid("body", `is JSON, and Content-Type says a form; write it as one string, such as "a={{ a }}&b=2"`)
	case body.Kind() != '"':
		t.body, t.bodyIsJSON = r.jsonTemplate(t, body), true
	default:
		t.body, t.escapeBody = r.template(t, "body", text), verbatim
		if isForm {
			t.escapeBody = inQuery
		} else if strings.Contains(contentType, "json") || contentType == "" && looksLikeJSON(t.body) {
			t.bodyIsJSON = true
		}
	}
	if t.bodyIsJSON {
		t.escapeBody = inJSON
		markStrings(t.body)
	}
}

var backslashEscape = regexp.MustCompile(`\\.`)

// markStrings notes which placeholders of a JSON text stand between quotes.
func markStrings(t template) {
	quotes := 0
	for _, p := range t {
		quotes += strings.Count(backslashEscape.ReplaceAllString(p.text, ""), `"`)
		if p.placeholder != nil {
			p.inString = quotes%2 == 1
		}
	}
}

func looksLikeJSON(t template) bool {
	if len(t) == 1 && t[0].placeholder != nil {
		return t[0].endsWith("tojson")
	}
	return len(t) > 0 && strings.IndexAny(strings.TrimSpace(t[0].text), "{[") == 0
}

// jsonTemplate turns a JSON value into the template of its text. A string that is only {{ x | tojson }} becomes x itself.
func (r *reader) jsonTemplate(t *requestTemplate, value jsontext.Value) (out template) {
	separator := ""
	switch value.Kind() {
	case '{':
		for name, member := range mcpcore.Members(value) {
			out = append(append(out, part{text: separator + string(mcpcore.String(string(name))) + ":"}), r.jsonTemplate(t, member)...)
			separator = ","
		}
		return enclose("{", out, "}")
	case '[':
		for item := range mcpcore.Items(value) {
			out = append(append(out, part{text: separator}), r.jsonTemplate(t, item)...)
			separator = ","
		}
		return enclose("[", out, "]")
	case '"':
		out = r.template(t, "body", asText(value))
		if len(out) == 1 && out[0].placeholder != nil && out[0].endsWith("tojson") {
			return out
		}
		for i, p := range out {
			out[i].text = jsonEscape(p.text)
		}
		return enclose(`"`, out, `"`)
	}
	return template{{text: string(value)}}
}

func enclose(before string, t template, after string) template {
	return slices.Concat(template{{text: before}}, t, template{{text: after}})
}

// inferSchema makes each placeholder an argument of any type, which is required unless it has a default.
func (r *reader) inferSchema(placeholders []*placeholder) jsontext.Value {
	properties, required := jsontree.Object{}, []any{}
	for _, p := range placeholders {
		switch name := p.path[0]; {
		case !p.isArgument():
		case name == "args" && len(p.path) > 1:
			r.invalid("args_schema", "is missing, and a template has {{ %s }}; name an argument without args., as {{ %s }}", p.name(), p.path[1])
		default:
			properties[name] = jsontree.Object{}
			if p.fallback == nil && !slices.Contains(required, any(name)) {
				required = append(required, name)
			}
		}
	}
	return jsontree.Encode(jsontree.Object{"type": "object", "properties": properties, "required": required})
}

// build returns the request of one call, and its body.
func (t *requestTemplate) build(ctx context.Context, in Invocation) (_ *http.Request, body string, _ error) {
	arguments, err := jsontree.Decode(in.Arguments)
	if err != nil {
		return nil, "", err
	}
	fromHost := jsontree.Object{"mcphost": jsontree.Object{"caller": in.Caller, "owner": in.Tenant}}
	f := &filler{arguments: arguments, fromHost: fromHost, secrets: in.Secrets}
	host, path := f.fill(t.host, inHost), f.fill(t.path, inPath)
	if hasDotSegment(path) {
		f.fail(`the arguments make a segment "." or ".." in the URL's path; pass other values`)
	}
	target := "https://" + host + path + f.fill(t.query, inQuery)
	header := http.Header{"User-Agent": {"mcpgate-host"}}
	if body = f.fill(t.body, t.escapeBody); t.bodyIsJSON {
		header.Set("Content-Type", "application/json")
		if !jsontext.Value(body).IsValid() {
			f.fail("the body is not JSON once it is filled in; put each placeholder inside a string, or give it the filter tojson")
		}
	} else if t.body != nil {
		header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	for name, value := range t.headers {
		header.Set(name, f.fill(value, inHeader))
	}
	request, err := http.NewRequestWithContext(ctx, t.method, target, strings.NewReader(body))
	if err != nil {
		f.fail("the URL is not well formed once it is filled in; pass other values")
	}
	if f.err != nil {
		return nil, "", f.err
	}
	request.Header = header
	return request, body, nil
}
