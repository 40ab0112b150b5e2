// Package registrytest is an MCP registry on loopback, with the public one's schema and rules.
package registrytest

import (
	"bytes"
	"crypto/ed25519"
	_ "embed"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

//go:embed server.schema.json
var schemaText []byte

const schemaURL = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"

var schema = sync.OnceValue(func() *jsonschema.Schema {
	compiler := jsonschema.NewCompiler()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schemaText))
	if err := errors.Join(err, compiler.AddResource(schemaURL, document)); err != nil {
		panic(err)
	}
	return compiler.MustCompile(schemaURL)
})

// Validate checks a server.json against the schema.
func Validate(text []byte) error {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return err
	}
	return schema().Validate(document)
}

// A Registry is safe for concurrent use.
type Registry struct {
	URL string

	mu      sync.Mutex
	txt     map[string]string
	entries []entry
}

type entry struct {
	Schema  string `json:"$schema"`
	Name    string `json:"name"`
	Version string `json:"version"`
	Remotes []struct {
		URL string `json:"url"`
	} `json:"remotes"`
}

// New starts an empty registry.
func New(t testing.TB) *Registry {
	r, mux := &Registry{txt: map[string]string{}}, http.NewServeMux()
	mux.HandleFunc("POST /v0/auth/dns", r.serveLogin)
	mux.HandleFunc("POST /v0/publish", r.servePublish)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// SetTXT stands for a change of DNS.
func (r *Registry) SetTXT(domain, record string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.txt[domain] = record
}

func refuse(w http.ResponseWriter, status int, detail string, cause error) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"status":%d,"detail":%q,"errors":[{"message":%q}]}`, status, detail, cause)
}

// serveLogin gives a token that is the namespace which it opens.
func (r *Registry) serveLogin(w http.ResponseWriter, request *http.Request) {
	var proof map[string]string
	_ = json.UnmarshalRead(request.Body, &proof)
	r.mu.Lock()
	defer r.mu.Unlock()
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(r.txt[proof["domain"]], "v=MCPv1; k=ed25519; p="))
	signature, _ := hex.DecodeString(proof["signed_timestamp"])
	at, _ := time.Parse(time.RFC3339, proof["timestamp"])
	switch {
	case len(key) != ed25519.PublicKeySize:
		refuse(w, http.StatusUnauthorized, "DNS authentication failed", errors.New("no MCP public key found in DNS TXT records"))
	case time.Since(at).Abs() > 15*time.Second || !ed25519.Verify(key, []byte(proof["timestamp"]), signature):
		refuse(w, http.StatusUnauthorized, "DNS authentication failed", errors.New("signature verification failed"))
	default:
		labels := strings.Split(proof["domain"], ".")
		slices.Reverse(labels)
		fmt.Fprintf(w, `{"registry_token":%q}`, strings.Join(labels, "."))
	}
}

func (r *Registry) servePublish(w http.ResponseWriter, request *http.Request) {
	text, _ := io.ReadAll(request.Body)
	var e entry
	_ = json.Unmarshal(text, &e)
	namespace, _ := strings.CutPrefix(request.Header.Get("Authorization"), "Bearer ")
	if !strings.HasPrefix(e.Name, namespace+"/") && !strings.HasPrefix(e.Name, namespace+".") {
		refuse(w, http.StatusForbidden, "You do not have permission to publish this server", errors.New(e.Name))
	} else if err := r.Publish(text); err != nil {
		refuse(w, http.StatusBadRequest, "Failed to publish server", err)
	} else {
		fmt.Fprintf(w, `{"server":%s}`, text)
	}
}

// Publish takes an entry from someone who has signed in.
func (r *Registry) Publish(text []byte) error {
	var e entry
	if err := errors.Join(Validate(text), json.Unmarshal(text, &e)); err != nil {
		return err
	}
	if e.Schema != schemaURL || e.Version == "latest" || strings.ContainsAny(e.Version, "^~<>=*|") {
		return errors.New("$schema must be the current one, and the version exact")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, remote := range e.Remotes {
		if u, err := url.Parse(remote.URL); err != nil || u.Scheme != "https" || u.Hostname() == "127.0.0.1" || strings.HasSuffix("."+u.Hostname(), ".localhost") {
			return fmt.Errorf("invalid remote URL: %s", remote.URL)
		}
		for _, old := range r.entries {
			if old.Name != e.Name && slices.Contains(old.Remotes, remote) {
				return fmt.Errorf("remote URL %s is already used by server %s", remote.URL, old.Name)
			}
		}
	}
	if slices.ContainsFunc(r.entries, func(old entry) bool { return old.Name == e.Name && old.Version == e.Version }) {
		return errors.New("invalid version: cannot publish duplicate version")
	}
	r.entries = append(r.entries, e)
	return nil
}
