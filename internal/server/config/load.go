package config

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"mcpgate/catalog/catalogfile"
	"mcpgate/internal/filewatch"
	"mcpgate/internal/yamlfile"
)

var (
	//go:embed config.schema.json
	formatSchema []byte
	format       = yamlfile.NewFormat(formatSchema)
)

// Load reads a config and its catalogs. Once the file could be opened, the
// error is a [yamlfile.Mistakes] that holds the mistakes of them all.
func Load(file string) (*Config, error) { return loadFile(file, filewatch.Snapshot{}) }

// loadFile records every file that it reads in files, even if it fails.
func loadFile(file string, files filewatch.Snapshot) (*Config, error) {
	data, err := readFile(files, file)
	if err != nil {
		return nil, err
	}
	config, err := load(yamlfile.Parse(file, data), files, os.LookupEnv)
	if err != nil {
		return nil, err
	}
	config.file, config.files, config.Version = file, files, files.Version()
	return config, nil
}

func readFile(files filewatch.Snapshot, name string) ([]byte, error) {
	data, err := files.ReadFile(name)
	if err != nil {
		return nil, fmt.Errorf("%w: check the path", err)
	}
	return data, nil
}

// A loader holds what the endpoints of one file share.
type loader struct {
	dir        string
	files      filewatch.Snapshot
	lookupEnv  func(string) (string, bool)
	catalogs   map[string]*catalogfile.File // nil for one with mistakes
	inCatalog  yamlfile.Mistakes
	names      map[string]int // to the line that uses it
	paths      map[string]int
	identifies map[string]*Identify // by endpoint
}

func load(f *yamlfile.File, files filewatch.Snapshot, lookupEnv func(string) (string, bool)) (*Config, error) {
	f.Validate(format)
	l := &loader{
		dir: filepath.Dir(f.Name), files: files, lookupEnv: lookupEnv,
		catalogs: map[string]*catalogfile.File{}, names: map[string]int{}, paths: map[string]int{}, identifies: map[string]*Identify{},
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
		Sessions: n.Get("sessions").Bool(false),
		Limits:   limits(n.Get("limits")),
		Origins:  origins(n.Get("origins")),
		Kenwea:   n.Get("dialect").Text() == "kenwea",
	}
	e.Auth = l.auth(n.Get("auth"), e.Path)
	l.checkFit(n, e)
	return e
}

func limits(n *yamlfile.Node) (l Limits) {
	if rate := n.Get("rate"); rate != nil {
		if err := l.Rate.Set(rate.Text()); err != nil {
			rate.Mistakef("%v", err)
		}
	}
	count := func(field string) int {
		whole, _ := strconv.ParseFloat(string(n.Get(field).JSON()), 64) // the schema has checked it
		return int(whole)
	}
	l.InFlight, l.CallerInFlight = count("inFlight"), count("callerInFlight")
	return l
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

func (l *loader) catalog(n *yamlfile.Node) *catalogfile.File {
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

func (l *loader) readCatalog(source string) (*catalogfile.File, error) {
	if name, builtin := strings.CutPrefix(source, "builtin:"); builtin {
		return catalogfile.Builtin(name)
	}
	data, err := readFile(l.files, l.resolve(source))
	if err != nil {
		return nil, err
	}
	return catalogfile.Load(l.resolve(source), data)
}
