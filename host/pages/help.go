package pages

import (
	_ "embed"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"mcpgate/docs"
	"mcpgate/host/fault"
	"mcpgate/host/web"
)

var (
	//go:embed help_index.html
	indexSource string
	//go:embed help_code.html
	codeSource string

	indexPage   = web.NewPage("Help", indexSource)
	codePage    = web.NewPage("{{.Code}}: help", codeSource)
	unknownPage = web.NewPage("No such code", `<h1>There is no such error code</h1><p>Check its spelling in <a href="/help/">the list of codes</a>.</p>`)
)

// An entry explains one code. The host gives it, or the gateway in front of the host, or both.
type entry struct {
	Code         string
	Host         *fault.Help
	GatewayCause string
	SupportURL   string
}

type help struct {
	entries    map[string]entry
	supportURL string
}

func newHelp(supportURL string) help {
	entries := map[string]entry{}
	for code, cause := range gatewayCauses() {
		entries[code] = entry{Code: code, GatewayCause: cause, SupportURL: supportURL}
	}
	for _, own := range fault.All() {
		code := string(own.Code)
		entries[code] = entry{code, &own, entries[code].GatewayCause, supportURL}
	}
	return help{entries, supportURL}
}

var (
	// codeRow is a row of the manual that has codes in its first cell, and their cause in its last.
	codeRow      = regexp.MustCompile("(?m)^\\| ((?:`\\w+`(?:, )?)+) \\|.*\\| (.+) \\|$")
	markdownLink = regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`)
)

func gatewayCauses() map[string]string {
	causes := map[string]string{}
	for _, row := range codeRow.FindAllStringSubmatch(docs.Errors, -1) {
		for code := range strings.SplitSeq(row[1], ", ") {
			causes[strings.Trim(code, "`")] = strings.ReplaceAll(markdownLink.ReplaceAllString(row[2], "$1"), "**", "")
		}
	}
	return causes
}

func (h help) index() []byte {
	var entries []entry
	for _, code := range slices.Sorted(maps.Keys(h.entries)) {
		entries = append(entries, h.entries[code])
	}
	return indexPage.Execute(struct {
		Entries    []entry
		SupportURL string
	}{entries, h.supportURL})
}

func (h help) serveCode(w http.ResponseWriter, r *http.Request) {
	web.Public(w, fixedMaxAge)
	// A link that was copied out of JSON or a sentence brings some of that along.
	found, known := h.entries[strings.ToLower(strings.Trim(r.PathValue("code"), `/\"'.,;)} `))]
	if !known {
		unknownPage.Render(w, http.StatusNotFound, nil)
		return
	}
	codePage.Render(w, http.StatusOK, found)
}
