package config

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mcpgate/mcpcore/catalog"
	"mcpgate/mcpcore/yamlfile"
)

var (
	//go:embed config.schema.json
	formatSchema []byte
	format       = yamlfile.NewFormat(formatSchema)
)

// Load reads a config and its catalogs. Once the file could be opened, the
// error is a [yamlfile.Mistakes] that holds the mistakes of them all.
func Load(file string) (*Config, error) {
	data, err := read(file)
	if err != nil {
		return nil, err
	}
	return load(yamlfile.Parse(file, data), os.LookupEnv)
}

func read(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%w: check the path", err)
	}
	return data, nil
}

// A loader holds what the endpoints of one file share.
type loader struct {
	dir        string
	lookupEnv  func(string) (string, bool)
	catalogs   map[string]*catalog.Catalog // nil for one with mistakes
	inCatalog  yamlfile.Mistakes
	names      map[string]int // to the line that uses it
	paths      map[string]int
	identifies map[string]*Identify // by endpoint
}

func load(f *yamlfile.File, lookupEnv func(string) (string, bool)) (*Config, error) {
	f.Validate(format)
	l := &loader{
		dir: filepath.Dir(f.Name), lookupEnv: lookupEnv,
		catalogs: map[string]*catalog.Catalog{}, names: map[string]int{}, paths: map[string]int{}, identifies: map[string]*Identify{},
	}
	config := &Config{}
	for _, n := range f.Root.Get("endpoints").Items() {
		config.Endpoints = append(config.Endpoints, l.endpoint(n))
	}
	if mistakes := append(f.Mistakes(), l.inCatalog...); len(mistakes) > 0 {
		return nil, mistakes
	}
	return config, nil
}

func (l *loader) endpoint(n *yamlfile.Node) Endpoint {
	e := Endpoint{
		Name:     l.name(n.Get("name")),
		Path:     l.path(n.Get("path")),
		Catalog:  l.catalog(n.Get("catalog")),
		Upstream: l.upstream(n.Get("upstream")),
		Auth:     Auth{identify(n.Get("auth").Get("identify")), n.Get("auth").Get("sameAs").Text()},
		Sessions: n.Get("sessions").Bool(false),
		Origins:  origins(n.Get("origins")),
		Kenwea:   n.Get("dialect").Text() == "kenwea",
	}
	anonymous := n.Get("auth").Text() == "none"
	if e.Sessions && anonymous {
		n.Get("sessions").Mistakef("a session stands for a key, and this endpoint has auth: none; remove sessions, or add auth.identify")
	}
	for _, header := range n.Get("upstream").Get("headers").Members() {
		if e.Auth.Identify != nil && strings.EqualFold(header.Key, "Authorization") {
			header.Mistakef("with auth.identify, Authorization carries the caller's key: send this secret in another header")
		}
	}
	callers := e.Auth.Identify
	if e.Auth.SameAs != "" {
		if callers = l.identifies[e.Auth.SameAs]; callers == nil {
			n.Get("auth").Get("sameAs").Mistakef("sameAs must name an endpoint above this one that has auth.identify, and %q is none", e.Auth.SameAs)
		}
	}
	l.identifies[e.Name] = e.Auth.Identify
	if e.Upstream.Notary && e.Auth.Identify != nil {
		n.Get("auth").Mistakef("the notary has no route that identifies callers: write auth: none, or auth: {sameAs: ENDPOINT}")
	}
	if e.Catalog != nil && (anonymous || callers != nil) {
		l.checkNeeds(e, callers)
	}
	return e
}

func (l *loader) name(n *yamlfile.Node) string {
	if line, taken := l.names[n.Text()]; taken {
		n.Mistakef("the name %q is already used on line %d: rename one", n.Text(), line)
	} else if n != nil {
		l.names[n.Text()] = n.Line
	}
	return n.Text()
}

var endpointPath = regexp.MustCompile(`^(/\.?[\w~-][\w.~-]*)+$`)

func (l *loader) path(n *yamlfile.Node) string {
	path := strings.TrimRight(strings.TrimSpace(n.Text()), "/")
	if !endpointPath.MatchString(path) {
		n.Mistakef("path %q must be like /mcp/v1: segments of letters, digits and -._~, each after a slash", n.Text())
		return path
	}
	for _, served := range []string{path, path + "/health"} {
		if line, taken := l.paths[served]; taken {
			n.Mistakef("the endpoint on line %d also serves %s: change one path", line, served)
			break
		}
		l.paths[served] = n.Line
	}
	return path
}

// resolve makes a file's name relative to the config.
func (l *loader) resolve(file string) string {
	if filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(l.dir, file)
}

func (l *loader) catalog(n *yamlfile.Node) *catalog.Catalog {
	source := n.Text()
	if c, loaded := l.catalogs[source]; loaded || source == "" {
		return c
	}
	c, err := l.readCatalog(source)
	if mistakes := yamlfile.Mistakes(nil); errors.As(err, &mistakes) {
		l.inCatalog = append(l.inCatalog, mistakes...)
	} else if err != nil {
		n.Mistakef("catalog: %v", err)
		return nil
	}
	l.catalogs[source] = c
	return c
}

func (l *loader) readCatalog(source string) (*catalog.Catalog, error) {
	if name, builtin := strings.CutPrefix(source, "builtin:"); builtin {
		return catalog.Builtin(name)
	}
	data, err := read(l.resolve(source))
	if err != nil {
		return nil, err
	}
	return catalog.Load(l.resolve(source), data)
}

// checkNeeds reports expressions that would refuse every call, because they
// read what this endpoint never learns about a caller.
func (l *loader) checkNeeds(e Endpoint, id *Identify) {
	var mapped map[string]map[string][]string
	if id != nil {
		mapped = map[string]map[string][]string{"actor": id.Actor, "policy": id.Policy}
	}
	for _, need := range e.Catalog.Needs {
		if mapped[need.Variable][need.Attribute] != nil {
			continue
		}
		mistake := yamlfile.Mistake{File: e.Catalog.File, Line: need.Line, Message: fmt.Sprintf(
			"this reads %s.%s, which the endpoint %q does not map: add it under auth.identify.%[1]s", need.Variable, need.Attribute, e.Name)}
		if !slices.Contains(l.inCatalog, mistake) {
			l.inCatalog = append(l.inCatalog, mistake)
		}
	}
}
