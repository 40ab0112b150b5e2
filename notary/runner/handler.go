package runner

import (
	"log/slog"
	"net/http"

	"mcpgate/notary/sandbox"
)

// Options configure a runner.
type Options struct {
	Dir    string // scratch folders go here
	Limits sandbox.Limits
	Log    *slog.Logger
}

// NewHandler returns the runner's service.
func NewHandler(Options) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the sandbox is not built yet", http.StatusNotImplemented)
	})
}
