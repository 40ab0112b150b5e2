package server

import (
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/server/config"
)

// inService is the config that the gate was last given.
type inService struct {
	config *config.Config
	holds  map[string]config.Hold
	since  time.Time
}

// showConfig serves GET /config.
func (s *server) showConfig(w http.ResponseWriter, _ *http.Request) {
	current := s.inService.Load()
	heldBack := map[string]string{}
	for endpoint, hold := range current.holds {
		switch { // The reason is left to the log, since it may quote a variable's value.
		case hold.SourcesOnly:
			heldBack[endpoint] = "Envoy lacks some of its sources"
		case hold.Served:
			heldBack[endpoint] = "it keeps its former path and upstream"
		default:
			heldBack[endpoint] = "it is not served"
		}
	}
	text, _ := json.Marshal(struct { // These values can all be encoded.
		Version   string            `json:"version"`
		Since     time.Time         `json:"since"`
		HeldBack  map[string]string `json:"heldBack,omitempty"`
		Endpoints jsontext.Value    `json:"endpoints"`
	}{current.config.Version, current.since.UTC().Truncate(time.Second), heldBack, current.config.Show()}, json.Deterministic(true), jsontext.WithIndent("  "))
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(text, '\n'))
}
