package pages

import (
	_ "embed"
	"net/http"
	"time"

	"mcpgate/host/status"
	"mcpgate/host/web"
)

//go:embed status.html
var statusSource string

var statusPage = web.NewPage("Status: {{.State}}", statusSource)

const statusMaxAge = 10 * time.Second

func (o Options) serveStatus(w http.ResponseWriter, _ *http.Request) {
	web.Public(w, statusMaxAge)
	statusPage.Render(w, http.StatusOK, struct {
		*status.Report
		SupportURL string
	}{o.Status(), o.SupportURL})
}

func (o Options) serveStatusJSON(w http.ResponseWriter, _ *http.Request) {
	web.Public(w, statusMaxAge)
	web.JSON(w, http.StatusOK, o.Status())
}
