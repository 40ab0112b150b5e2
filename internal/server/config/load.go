package config

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/net/http/httpguts"

	"mcpgate/catalog/catalogfile"
	"mcpgate/internal/filewatch"
	"mcpgate/internal/yamlfile"
)

var (
	//go:embed config.schema.json
	formatSchema []byte
	format       = yamlfile.NewFormat(formatSchema)
)

// Load reads a config and its catalogs. Unless the config cannot be opened, any
// error is a [yamlfile.Mistakes] that lists the mistakes in all of the files.
func Load(file string) (*Config, error) { return loadFile(file, filewatch.Snapshot{}) }

// loadFile records every file that it reads in files, even if it fails.
func loadFile(file string, files filewatch.Snapshot, options ...func(*loader)) (*Config, error) {
	data, err := readFile(files, file)
	if err != nil {
		return nil, err
	}
	config, err := load(yamlfile.Parse(file, data), files, os.LookupEnv, options...)
	if err != nil {
		return nil, err
	}
	config.file, config.files, config.Version = file, files, files.Version()
	return config, nil
}

func readFile(files filewatch.Snapshot, name string) ([]byte, error) {
	data, err := files.ReadFile(name)
	if err != nil && !errors.Is(err, filewatch.ErrBeingWritten) {
		return nil, fmt.Errorf("%w: check the path", err)
	}
	return data, err
}

//go:embed kenwea.yaml
var kenwea []byte

// Builtin returns the Kenwea and notary endpoints. With a forward token, the Platform
// API is also sent each client's address, which it trusts only if the token is present.
func Builtin(apiURL, forwardToken string) (*Config, error) {
	if _, err := parseURL(apiURL); err != nil {
		return nil, fmt.Errorf("--api-url (MCPGATE_API_URL) %w", err)
	}
	token := strings.TrimSpace(forwardToken)
	if !httpguts.ValidHeaderFieldValue(token) {
		return nil, errors.New("MCPGATE_FORWARD_TOKEN holds a line break or a control character: set it to the token alone")
	}
	config, err := load(yamlfile.Parse("builtin config", kenwea), filewatch.Snapshot{}, func(string) (string, bool) { return apiURL, true })
	if err != nil {
		return nil, err
	}
	config.Version = "builtin"
	if token != "" {
		upstream := &config.Endpoints[0].Sources[0].Upstream
		upstream.Headers = map[string]string{"X-Kenwea-Forward-Token": token}
		upstream.ClientAddressHeader = "X-Kenwea-Client-IP"
	}
	return config, nil
}

// Outline is [Load] for a host that has none of the config's secrets. Each ${NAME}
// and ${file:PATH} stays as it is written, a URL that holds one is nil, and no caFile is read.
// The result can be compared with another, but cannot be served.
func Outline(f *yamlfile.File) (*Config, error) { return load(f, filewatch.Snapshot{}, nil) }

// OutlineWith is [Outline] with catalogs that are yet to be written, by the names that the config gives them.
func OutlineWith(f *yamlfile.File, catalogs map[string]*catalogfile.File) (*Config, error) {
	return load(f, filewatch.Snapshot{}, nil, func(l *loader) { l.catalogs = catalogs })
}

// A loader holds the state that is shared while the endpoints of one config are read.
// Its methods record mistakes on the YAML nodes and carry on, so that one run reports them all.
type loader struct {
	file, dir       string
	files           filewatch.Snapshot
	lookupEnv       func(string) (string, bool) // nil for an outline
	fileEnv         map[string]string           // the variables of the envFile
	supplied        map[*yamlfile.Node][]suppliedValue
	unrotated       map[string]string            // see [Config.lasting]
	catalogs        map[string]*catalogfile.File // by source; nil for a catalog that has mistakes
	catalogMistakes yamlfile.Mistakes
	names           map[string]int      // the line on which each name is used
	paths           map[string]int      // the line on which each path is used
	auths           map[string]Auth     // by endpoint name
	realms          map[string]string   // by endpoint
	keyFiles        map[string]*KeyFile // by path
	warnings        []string
	locks           map[string]*Lock // by path
	hasLogin        bool             // an earlier endpoint has the path at which clients sign in to the host
	locking         bool             // lock files are about to be written, and may be absent
}

func load(f *yamlfile.File, files filewatch.Snapshot, lookupEnv func(string) (string, bool), options ...func(*loader)) (*Config, error) {
	f.Validate(format)
	l := &loader{
		file: f.Name, dir: filepath.Dir(f.Name), files: files, lookupEnv: lookupEnv,
		supplied: map[*yamlfile.Node][]suppliedValue{}, unrotated: map[string]string{},
		catalogs: map[string]*catalogfile.File{}, names: map[string]int{}, paths: map[string]int{},
		auths: map[string]Auth{}, realms: map[string]string{}, keyFiles: map[string]*KeyFile{}, locks: map[string]*Lock{},
	}
	for _, option := range options {
		option(l)
	}
	l.readEnvFile(f.Root.Get("envFile"))
	config := &Config{written: f.Root, unrotated: l.unrotated}
	for _, n := range f.Root.Get("endpoints").Items() {
		config.Endpoints = append(config.Endpoints, l.endpoint(n))
	}
	if mistakes := append(f.Mistakes(), l.catalogMistakes...); len(mistakes) > 0 {
		return nil, mistakes
	}
	config.keyFiles, config.warnings = l.keyFiles, l.warnings
	return config, nil
}

func (l *loader) isOutline() bool { return l.lookupEnv == nil }

// resolve interprets a relative file name from the config's folder.
func (l *loader) resolve(file string) string {
	if filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(l.dir, file)
}
