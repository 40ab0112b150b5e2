package hostfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/unicode/norm"

	"mcpgate/internal/printable"
)

// Options say where the file and the gateway are.
type Options struct {
	// Workspace is the folder in which the host would start a command: see [Workspace].
	Workspace string
	// Port is the one on which this gateway will listen.
	Port string
	// Exclude, if set, reports whether to leave out the server of a name.
	Exclude func(name string) bool
}

// A Result is the sources, and a report of what was changed or left out.
type Result struct {
	Sources []Source
	// Values holds the secrets and the defaults, by the variables that the sources refer to.
	Values map[string]string
	// Required names the variables that the sources refer to and that have no value.
	Required []string
	// Notes and Skipped are printable lines, each about one server.
	Notes, Skipped []string
}

// A Source is a server as a config has it: a URL, or else a command. Its texts
// hold no secret, and in all but Dir a ${NAME} refers to a variable.
type Source struct {
	Name    string
	URL     string
	Headers map[string]string
	Command []string
	Env     map[string]string
	Dir     string
}

// Workspace returns the folder of the project that a file belongs to. For a
// user's own file, which applies to every project, it is the current folder.
func Workspace(file string) (string, error) {
	path, err := filepath.Abs(file)
	if err != nil {
		return "", err
	}
	home, _ := os.UserHomeDir()
	folder := filepath.Dir(path)
	switch name := filepath.Base(folder); {
	case filepath.Base(path) == ".mcp.json", filepath.Ext(path) == ".code-workspace":
		return folder, nil
	case (name == ".vscode" || name == ".cursor") && filepath.Dir(folder) != home:
		return filepath.Dir(folder), nil
	}
	return os.Getwd()
}

// Import converts each server that the gateway can serve.
func (f *File) Import(o Options) *Result {
	r := &Result{}
	all := newVariables(f)
	var imported []server
	for _, s := range f.servers {
		if o.Exclude != nil && o.Exclude(s.name) {
			continue
		}
		if slices.ContainsFunc(imported, s.repeats) {
			r.Skipped = append(r.Skipped, s.remark("the same server is imported already"))
			continue
		}
		// It works on a copy, so that a server that is left out adds no variable.
		c := &converter{
			name: f.sourceName(s.name, r.Sources), workspace: cmp.Or(s.project, o.Workspace), port: o.Port,
			inputs: f.inputs, variables: all.clone(),
		}
		source, err := c.convert(s)
		if err != nil {
			r.Skipped = append(r.Skipped, s.remark(err.Error()))
			continue
		}
		for _, note := range c.notes {
			r.Notes = append(r.Notes, s.remark(note))
		}
		r.Sources, imported, all = append(r.Sources, source), append(imported, s), c.variables
	}
	r.Values, r.Required = all.values, all.required(r.Sources)
	return r
}

// repeats reports whether two projects list the same server.
func (s server) repeats(other server) bool {
	a, b := s.json.Clone(), other.json.Clone()
	return s.name == other.name && a.Canonicalize() == nil && b.Canonicalize() == nil && bytes.Equal(a, b)
}

func (s server) remark(text string) string {
	if s.project != "" {
		return printable.Line(fmt.Sprintf("%s, of %s: %s", s.name, s.project, text))
	}
	return printable.Line(s.name + ": " + text)
}

const maxNameBytes = 40

var (
	accents   = regexp.MustCompile(`\pM`)
	notInName = regexp.MustCompile(`[^\w-]+`)
	letter    = regexp.MustCompile(`^[A-Za-z]`)
)

// sourceName returns a valid name that no earlier source has. A name that it
// makes up is never that of another server in the file.
func (f *File) sourceName(written string, earlier []Source) string {
	base := strings.Trim(notInName.ReplaceAllString(accents.ReplaceAllString(norm.NFD.String(written), ""), "-"), "-_")
	if !letter.MatchString(base) {
		base = strings.TrimSuffix("mcp-"+base, "-")
	}
	name := fmt.Sprintf("%.*s", maxNameBytes, base)
	for n := 2; ; n++ {
		same := func(other string) bool { return foldName(other) == foldName(name) }
		taken := slices.ContainsFunc(earlier, func(s Source) bool { return same(s.Name) })
		if !taken && (name == written || !slices.ContainsFunc(f.Names(), same)) {
			return name
		}
		suffix := fmt.Sprint("-", n)
		name = fmt.Sprintf("%.*s%s", maxNameBytes-len(suffix), base, suffix)
	}
}

func foldName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "-")) }

// A converter holds the state of one server's conversion.
type converter struct {
	name, workspace, port string
	inputs                []input
	variables             *variables
	notes                 []string
	// err is the first reason why a text could not be resolved.
	err error
}

func (c *converter) notef(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

// cosmetic are the fields that change nothing about how a server is reached or what it may do.
var cosmetic = []string{"name", "description", "gallery", "version", "dev", "autoApprove", "alwaysAllow"}

func (c *converter) convert(s server) (source Source, err error) {
	var e entry
	if err := json.Unmarshal(s.json, &e, lenient); err != nil {
		return source, wrongType(err)
	}
	if c.name != s.name {
		c.notef("its source is named %s, since a name must be unique, and of letters, digits, - and _", c.name)
	}
	for _, field := range slices.Sorted(maps.Keys(e.Others)) {
		if value := string(e.Others[field]); !slices.Contains(cosmetic, field) && value != "[]" {
			c.notef("its field %s is not imported, and has no effect at the gateway", field)
		}
	}

	address := strings.TrimSpace(cmp.Or(e.HTTPURL, e.URL, e.ServerURL))
	kind := strings.ToLower(strings.TrimSpace(cmp.Or(e.Type, e.Transport, e.TransportType)))
	isHTTP := strings.Contains(kind, "http") || e.HTTPURL != ""
	switch {
	case s.disabled || e.Disabled || e.Enabled != nil && !*e.Enabled:
		return source, errors.New("it is disabled")
	case strings.TrimSpace(e.Command) != "" && (address == "" || kind == "" || kind == "stdio"):
		source, err = c.command(e)
	case address == "":
		return source, errors.New("it has neither a command nor a url")
	case kind == "sse" || !isHTTP && ssePath.MatchString(address):
		return source, errSSE
	default:
		headers := map[string]template{}
		for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
			headers[strings.TrimSpace(name)] = c.resolve(string(e.Headers[name]), nil)
		}
		source, err = c.remote(c.resolve(address, nil), headers)
	}
	return source, cmp.Or(c.err, err)
}
