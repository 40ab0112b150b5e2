// Package serverjson is a server's entry in an MCP registry.
package serverjson

import (
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const schema = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"

// An Entry marshals to a server.json.
type Entry struct {
	Schema      string   `json:"$schema"`
	Name        string   `json:"name"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description"`
	Version     string   `json:"version"`
	Remotes     []remote `json:"remotes"`
}

type remote struct {
	Type    string  `json:"type"`
	URL     string  `json:"url"`
	Headers []input `json:"headers,omitempty"`
}

type input struct {
	Name        string           `json:"name,omitempty"`
	Value       string           `json:"value,omitempty"`
	Description string           `json:"description,omitempty"`
	IsRequired  bool             `json:"isRequired"`
	IsSecret    bool             `json:"isSecret"`
	Variables   map[string]input `json:"variables,omitempty"`
}

// SetEndpoint says where the server is. With a keyPrompt, an installer asks its user for a key.
func (e *Entry) SetEndpoint(endpoint, keyPrompt string) {
	r := remote{Type: "streamable-http", URL: endpoint}
	if keyPrompt != "" {
		r.Headers = []input{{
			Name: "Authorization", Value: "Bearer {api_key}", IsRequired: true, IsSecret: true,
			Variables: map[string]input{"api_key": {Description: keyPrompt, IsRequired: true, IsSecret: true}},
		}}
	}
	e.Schema, e.Remotes = schema, []remote{r}
}

// A Flaw is a field that cannot be published as it is.
type Flaw struct {
	// Field is name, title, description, version or url.
	Field, Problem string
}

var (
	validName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?/[a-zA-Z0-9]([\w.-]*[a-zA-Z0-9])?$`)
	// versionRange matches the forms that the registry refuses: ^1.2, >=1, 1.x, 1 - 2, 1 || 2.
	versionRange = regexp.MustCompile(`^[\^~<>=]|^v?[\d.]*\.[xX*](\.|$)| - |\|\|`)
	// credential matches the host's keys and tokens, and its personal and invite URLs.
	credential = regexp.MustCompile(`[0-9a-fA-F]{64}|/[ui]/[^/]{16,}/`)
)

// ValidName reports whether a registry takes a name, such as com.example/shop.
func ValidName(name string) bool { return validName.MatchString(name) && len(name) <= 200 }

// Flaw returns the first field that the registry would refuse or that must stay secret, or nil. The entry has its endpoint.
func (e *Entry) Flaw() *Flaw {
	length := utf8.RuneCountInString
	for _, field := range [][2]string{{"url", e.Remotes[0].URL}, {"title", e.Title}, {"description", e.Description}} {
		if credential.MatchString(field[1]) {
			return &Flaw{field[0], "the " + field[0] + " seems to hold a credential, and anyone can read an entry"}
		}
	}
	switch {
	case !ValidName(e.Name):
		return &Flaw{"name", "the registry needs a name in a namespace that you own"}
	case e.Description == "" || length(e.Description) > 100:
		return &Flaw{"description", "the registry needs a description of 1 to 100 characters"}
	case length(e.Title) > 100:
		return &Flaw{"title", "the registry takes a title of at most 100 characters"}
	case e.Version == "" || e.Version == "latest" || length(e.Version) > 255 || versionRange.MatchString(e.Version):
		return &Flaw{"version", "the registry needs one exact version"}
	}
	return nil
}

// IsPublic reports whether the public registry would accept the entry's endpoint.
func (e *Entry) IsPublic() bool {
	u, err := url.Parse(e.Remotes[0].URL)
	return err == nil && u.Scheme == "https" && !IsLocal(u)
}

// IsLocal reports whether a URL's host is no domain that anyone could own.
func IsLocal(u *url.URL) bool {
	host := u.Hostname()
	return net.ParseIP(host) != nil || !strings.Contains(host, ".") || strings.HasSuffix(host, ".localhost")
}

// Reverse turns a domain into the namespace that its owner may publish in, and back.
func Reverse(domain string) string {
	labels := strings.Split(strings.ToLower(domain), ".")
	slices.Reverse(labels)
	return strings.Join(labels, ".")
}
