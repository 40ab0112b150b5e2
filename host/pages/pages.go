// Package pages serves what the host tells everyone: its status, its plans, the help for each error, and
// the guides for models. They are made from the host's own tools, codes and plans, and none reads the database.
package pages

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/status"
	"mcpgate/host/tenant"
	"mcpgate/host/web"
)

// Options are what the pages are made from.
type Options struct {
	Parts  *api.Parts
	Status func() *status.Report
	// PublicURL is the origin that clients reach, or empty if that is not known. MCPPath is the endpoint's path on it.
	PublicURL, MCPPath string
	SupportURL         string
	Signup             tenant.Policy
	HowToGetAKey       string
}

// fixedMaxAge is how long caches keep a page that changes only with a restart.
const fixedMaxAge = 5 * time.Minute

// Part has the public pages.
func Part(o Options) api.Part {
	help := newHelp(o.SupportURL)
	// Markdown goes as plain text, which every browser shows.
	const text = "text/plain; charset=utf-8"
	return api.Part{Pages: map[string]http.HandlerFunc{
		"GET /help/{$}":        fixed(web.HTML, help.index),
		"GET /help/{code...}":  help.serveCode,
		"GET /status":          o.serveStatus,
		"GET /status.json":     o.serveStatusJSON,
		"GET /plans.json":      fixed("application/json", func() []byte { return o.ask("billing.plans", `{}`) }),
		"GET /llms.txt":        fixed(text, o.overview),
		"GET /llms-install.md": fixed(text, o.installation),
	}}
}

// fixed serves a page that is made once, at its first request, when the host has all its parts.
func fixed(contentType string, build func() []byte) http.HandlerFunc {
	body := sync.OnceValue(build)
	return func(w http.ResponseWriter, _ *http.Request) {
		web.Public(w, fixedMaxAge)
		web.Send(w, http.StatusOK, contentType, body())
	}
}

// ask returns what one of the host's tools tells a caller who has no key. It is for those that cannot fail.
func (o Options) ask(tool, arguments string) jsontext.Value {
	return must(o.Parts.Find(tool).Call(context.Background(), &api.Caller{}, jsontext.Value(arguments)))
}

// must is for errors that only a mistake in the host's own code can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
