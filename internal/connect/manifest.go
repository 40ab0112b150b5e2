package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/bom"
	"mcpgate/internal/serverjson"
	"mcpgate/mcpcore/client"
)

// A Manifest is an endpoint's entry in the MCP registry.
type Manifest struct{ serverjson.Entry }

// Complete adds the endpoint, fills the empty fields from what the server reports,
// and checks the registry's rules. An empty auth is detected too. If nothing is
// empty, Complete does not connect.
func (m *Manifest) Complete(ctx context.Context, endpoint string, o Options, auth Auth) error {
	c, err := NewClient(endpoint, o.WithoutKey())
	if err != nil {
		return err
	}
	if auth == "" {
		metadata, err := c.Metadata(ctx)
		if err != nil {
			return cannotAsk(c, err)
		}
		auth = AuthKey
		if metadata.Issuer != "" {
			auth = AuthOAuth
		}
	}
	if m.Name == "" || m.Description == "" || m.Version == "" {
		// The key is sent only to an endpoint that needs one for the handshake.
		err := m.askServer(ctx, endpoint, o.WithoutKey())
		if refusal(err).BlamesCredential() {
			err = m.askServer(ctx, endpoint, o)
		}
		if err != nil {
			return err
		}
	}
	return m.finish(c.URL(), auth)
}

func (m *Manifest) askServer(ctx context.Context, endpoint string, o Options) error {
	c, err := NewClient(endpoint, o)
	if err != nil {
		return err
	}
	if c.ExposesKey() {
		c = c.WithoutKey()
	}
	conn, err := c.Open(ctx)
	if refusal(err).BlamesCredential() && o.WithholdsKey(endpoint) {
		return fmt.Errorf("%w\nThe key was not sent: %s", err, o.WhyWithheld())
	}
	if err != nil {
		return cannotAsk(c, err)
	}
	defer conn.Close(ctx)
	m.fillFrom(conn)
	return nil
}

func cannotAsk(c *client.Client, err error) error {
	return fmt.Errorf("cannot ask the endpoint: %w\nRun `mcpgate doctor` on it or, to go without it, pass --name, --description, --version and --auth", Explain(c, err))
}

// gatewayInstructions matches what does not describe an endpoint in its instructions:
// how to search, and the sections that are each about one source.
var gatewayInstructions = regexp.MustCompile(`^This server has more tools than it lists\..*|(?ms)^# \S+\nThe names of these tools start with .*`)

// fillFrom fills the empty fields from a handshake.
func (m *Manifest) fillFrom(conn *client.Conn) {
	m.Name = cmp.Or(m.Name, nameAt(conn.Client.URL(), conn.Server.Name))
	sentence, _, _ := strings.Cut(conn.Client.Printable(gatewayInstructions.ReplaceAllString(conn.Instructions, "")), ". ")
	m.Description = cmp.Or(m.Description, strings.TrimSuffix(sentence, "."))
	m.Version = cmp.Or(m.Version, conn.Client.Printable(conn.Server.Version))
}

// nameAt is in the namespace of the URL's host, whose ownership the publisher can prove to the registry. It is empty for a local one.
func nameAt(endpoint *url.URL, server string) string {
	if serverjson.IsLocal(endpoint) {
		return ""
	}
	return serverjson.Reverse(endpoint.Hostname()) + "/" + notInName.ReplaceAllString(server, "-")
}

var notInName = regexp.MustCompile(`[^\w.-]+`)

// CompleteForHost is [Manifest.Complete] for the host, which anyone can call without a key. It does not connect.
func (m *Manifest) CompleteForHost(endpoint, version string, auth Auth) error {
	u, err := ParseURL(endpoint)
	if err != nil {
		return err
	}
	m.Name, m.Version = cmp.Or(m.Name, nameAt(u, "host")), cmp.Or(m.Version, version)
	m.Description = cmp.Or(m.Description, "Publish a tool of your own with one call, and call it at once. Share it, or run it on a schedule.")
	return m.finish(u, auth)
}

var fixes = map[string]string{
	"name":        "pass one such as --name com.example/shop or --name io.github.you/shop",
	"description": "pass one with --description",
	"title":       "change --title",
	"version":     "pass one such as --version 1.0.0",
	"url":         "give the endpoint's plain URL, and not a personal one or an invite's",
}

// finish adds the endpoint, and checks the registry's rules.
func (m *Manifest) finish(endpoint *url.URL, auth Auth) error {
	keyPrompt := ""
	if auth == AuthKey {
		keyPrompt = "Your API key"
	}
	m.SetEndpoint(endpoint.String(), keyPrompt)
	if flaw := m.Flaw(); flaw != nil {
		return errors.New(flaw.Problem + "; " + fixes[flaw.Field])
	}
	return nil
}

// JSON returns the text of a server.json.
func (m *Manifest) JSON() ([]byte, error) {
	text, err := json.Marshal(m, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return append(text, '\n'), err
}

// Check fails if a saved server.json says anything else. Its version may differ, since each release changes that.
func (m *Manifest) Check(path string) error {
	saved, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("%w; make it with --write", err)
	}
	own, err := m.JSON()
	if err != nil {
		return err
	}
	var was, is map[string]jsontext.Value
	if err := cmp.Or(json.Unmarshal(bom.Decode(saved), &was), json.Unmarshal(own, &is)); err != nil {
		return fmt.Errorf("%s is not a server.json: %w; make it again with --write", path, err)
	}
	either := maps.Clone(is)
	maps.Copy(either, was)
	var stale []string
	for _, field := range slices.Sorted(maps.Keys(either)) {
		if field != "version" && canonical(was[field]) != canonical(is[field]) {
			stale = append(stale, strconv.Quote(field))
		}
	}
	if len(stale) > 0 {
		return fmt.Errorf("%s differs in %s; make it again with --write", path, strings.Join(stale, ", "))
	}
	return nil
}

func canonical(value jsontext.Value) string {
	_ = value.Canonicalize() // an absent one stays empty
	return string(value)
}
