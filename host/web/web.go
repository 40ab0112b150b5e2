// Package web writes the host's pages. They share one layout, run no script, and by default
// are never cached, indexed or named as a referrer, since many have a secret in their URL.
package web

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/printable"
	"mcpgate/internal/webpage"
)

//go:embed layout.html
var layout string

// A Page is a template inside the layout.
type Page struct{ template *template.Template }

// NewPage parses what goes in the element main, and panics on a mistake. Title is a template too.
//
// {{template "name" .X}} shows text that someone else chose: on one line, without invisible
// characters, and with no effect on the direction of what follows. {{time .X}} shows a time, and
// {{prose .X}} the host's own text, with `names` in it.
func NewPage(title, main string) *Page {
	page := template.Must(template.New("").Funcs(template.FuncMap{
		"style": webpage.Style,
		"line":  printable.Line,
		"prose": prose,
		"time":  func(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04 UTC") },
	}).Parse(layout))
	template.Must(page.New("title").Parse(title))
	template.Must(page.New("main").Parse(main))
	return &Page{page}
}

// prose escapes a text, and sets what it has in backquotes as code.
func prose(text string) template.HTML {
	return template.HTML(backquoted.ReplaceAllString(template.HTMLEscapeString(text), "<code>$1</code>"))
}

var backquoted = regexp.MustCompile("`([^`]+)`")

// HTML is the content type of a page.
const HTML = "text/html; charset=utf-8"

// Render sends the page.
func (p *Page) Render(w http.ResponseWriter, status int, data any) {
	Send(w, status, HTML, p.Execute(data))
}

// Execute returns the page, for one that is sent many times.
func (p *Page) Execute(data any) []byte {
	var body bytes.Buffer
	if err := p.template.Execute(&body, data); err != nil {
		panic(err) // the template does not fit its data
	}
	return body.Bytes()
}

var notice = NewPage("{{.Title}}", "<h1>{{.Title}}</h1>\n<p>{{.Text}}</p>")

// Notice sends a page that is only a heading and a paragraph.
func Notice(w http.ResponseWriter, status int, title, text string) {
	notice.Render(w, status, struct{ Title, Text string }{title, text})
}

// JSON sends a value. It panics on one that JSON cannot hold.
func JSON(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err)
	}
	Send(w, status, "application/json", append(body, '\n'))
}

// Send sends a body of any type.
func Send(w http.ResponseWriter, status int, contentType string, body []byte) {
	Protect(w)
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client has gone
}

// Protect sets each security header that is not set yet. Only a response that this package does not send needs the call.
func Protect(w http.ResponseWriter) {
	for _, header := range webpage.Protections() {
		if w.Header().Get(header.Name) == "" {
			w.Header().Set(header.Name, header.Value)
		}
	}
}

// Public marks a response that is the same for everyone: any site may read it, and caches may keep it for a while.
func Public(w http.ResponseWriter, maxAge time.Duration) {
	w.Header().Set("Cache-Control", fmt.Sprintf("public, max-age=%.0f", maxAge.Seconds()))
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("X-Robots-Tag", "all")
}

// AllowRedirects is for a page whose form ends in a redirect to another site, perhaps in a pop-up of that site's.
// Browsers hold every step of a redirect to form-action, so it cannot be narrowed to the first.
func AllowRedirects(w http.ResponseWriter) {
	Protect(w)
	w.Header().Set(webpage.Policy, strings.Replace(w.Header().Get(webpage.Policy), " form-action 'self';", "", 1))
	w.Header().Set("Cross-Origin-Opener-Policy", "unsafe-none")
}

// Form returns the fields of a small POST. One that is damaged is absent, and all are if the body is too large.
func Form(w http.ResponseWriter, r *http.Request) url.Values {
	r.Body = http.MaxBytesReader(w, r.Body, 16<<10)
	_ = r.ParseForm()
	return r.PostForm
}

// ClientAddress returns who sent a request. It is the zero address if that is unknown.
func ClientAddress(r *http.Request) netip.Addr {
	address, err := netip.ParseAddr(r.RemoteAddr)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(r.RemoteAddr)
		address = withPort.Addr()
	}
	return address.Unmap().WithZone("")
}

// Subscriber returns what a limit for each address counts by: one subscriber has a whole /64 of IPv6. Unknown addresses share one.
func Subscriber(address netip.Addr) string {
	address = address.Unmap()
	network, _ := address.Prefix(min(address.BitLen(), 64))
	return network.String()
}
