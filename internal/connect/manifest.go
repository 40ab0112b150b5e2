package connect

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"mcpgate/mcpcore/client"
)

const schema = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"

// A Manifest marshals to a server.json.
type Manifest struct {
	Schema      string   `json:"$schema"`
	Name        string   `json:"name"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description"`
	Version     string   `json:"version"`
	Remotes     []remote `json:"remotes"`
}

type remote struct {
	Type    string          `json:"type"`
	URL     string          `json:"url"`
	Headers []registryInput `json:"headers,omitempty"`
}

type registryInput struct {
	Name        string                   `json:"name,omitempty"`
	Value       string                   `json:"value,omitempty"`
	Description string                   `json:"description,omitempty"`
	IsRequired  bool                     `json:"isRequired"`
	IsSecret    bool                     `json:"isSecret"`
	Variables   map[string]registryInput `json:"variables,omitempty"`
}

// Incomplete reports whether anything is left to learn from the server.
func (m *Manifest) Incomplete() bool { return m.Name == "" || m.Description == "" || m.Version == "" }

var (
	notInName = regexp.MustCompile(`[^\w.-]+`)
	validName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?/[a-zA-Z0-9]([\w.-]*[a-zA-Z0-9])?$`)
	// versionRange matches the forms that the registry refuses: ^1.2, >=1, 1.x, 1 - 2, 1 || 2.
	versionRange = regexp.MustCompile(`^[\^~<>=]|^v?[\d.]*\.[xX*](\.|$)| - |\|\|`)
)

// Learn fills what is empty from what the server says of itself. The namespace
// is the host's name backwards, which its owner can prove to the registry.
func (m *Manifest) Learn(conn *client.Conn) {
	if u := conn.Client.URL(); !local(u) {
		labels := strings.Split(strings.ToLower(u.Hostname()), ".")
		slices.Reverse(labels)
		m.Name = cmp.Or(m.Name, strings.Join(labels, ".")+"/"+notInName.ReplaceAllString(conn.Server.Name, "-"))
	}
	sentence, _, _ := strings.Cut(conn.Client.Printable(conn.Instructions), ". ")
	m.Description = cmp.Or(m.Description, strings.TrimSuffix(sentence, "."))
	m.Version = cmp.Or(m.Version, conn.Client.Printable(conn.Server.Version))
}

// Finish adds the endpoint, and checks the registry's rules. With needsKey, whoever installs it is asked for one.
func (m *Manifest) Finish(endpoint *url.URL, needsKey bool) error {
	r := remote{Type: "streamable-http", URL: endpoint.String()}
	if needsKey {
		key := registryInput{Description: "Your API key", IsRequired: true, IsSecret: true}
		r.Headers = []registryInput{{Name: "Authorization", Value: "Bearer {api_key}", IsRequired: true, IsSecret: true, Variables: map[string]registryInput{"api_key": key}}}
	}
	m.Schema, m.Remotes = schema, []remote{r}

	switch length := utf8.RuneCountInString; {
	case !validName.MatchString(m.Name) || len(m.Name) > 200:
		return errors.New("the registry needs a name in a namespace that you own; pass one such as --name com.example/shop or --name io.github.you/shop")
	case m.Description == "" || length(m.Description) > 100:
		return errors.New("the registry needs a description of 1 to 100 characters; pass one with --description")
	case length(m.Title) > 100:
		return errors.New("the registry takes a title of at most 100 characters; shorten --title")
	case m.Version == "" || m.Version == "latest" || length(m.Version) > 255 || versionRange.MatchString(m.Version):
		return errors.New("the registry needs one exact version; pass one such as --version 1.0.0")
	}
	return nil
}

// Publishable reports whether the public registry would take this URL.
func Publishable(u *url.URL) bool { return u.Scheme == "https" && !local(u) }

func local(u *url.URL) bool {
	host := u.Hostname()
	return net.ParseIP(host) != nil || !strings.Contains(host, ".") || strings.HasSuffix(host, ".localhost")
}
