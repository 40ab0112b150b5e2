// Package hostfile turns the file in which a host, such as Claude, Cursor or
// VS Code, lists its MCP servers into the sources of an endpoint.
//
// It runs no command and contacts no URL. Such a file is full of secrets, so no
// error or remark quotes a value from it.
package hostfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"mcpgate/internal/bom"
	"mcpgate/internal/printable"
)

var (
	likeJSON    = regexp.MustCompile(`^\s*(\{|//|/\*)|"(mcpServers|servers)"\s*:\s*\{`)
	specVersion = regexp.MustCompile(`"(openapi|swagger)"\s*:\s*"?[23]\b|(?m)^[\s{]*(openapi|swagger):`)
)

// Is reports whether data is to be read as a host's file: it looks like JSON, even
// broken JSON, and is not an OpenAPI specification.
func Is(data []byte) bool {
	data = bom.Decode(data)
	return !specVersion.Match(data) && likeJSON.Match(data)
}

// A File is a parsed host's file.
type File struct {
	servers []server
	inputs  []input
}

// A server is one named entry. It is decoded later, so that a mistake in it costs only that server.
type server struct {
	name string
	json jsontext.Value
	// project is the folder that ~/.claude.json lists it under, if any.
	project string
	// disabled is set if the project turns it off.
	disabled bool
}

// An input is a value that VS Code prompts for.
type input struct {
	ID      string `json:"id"`
	Default scalar `json:"default"`
}

// A section is an object that may list servers: the whole file, or a part of it.
type section struct {
	MCPServers map[string]jsontext.Value `json:"mcpServers"`
	// VS Code has these in mcp.json, under mcp in settings.json, and under settings in a workspace's file.
	Servers       map[string]jsontext.Value `json:"servers"`
	DottedServers map[string]jsontext.Value `json:"mcp.servers"`
	Inputs        []input                   `json:"inputs"`
	MCP           *section                  `json:"mcp"`
	Settings      *section                  `json:"settings"`
	// Claude Code has these in ~/.claude.json.
	Projects map[string]*section `json:"projects"`
	Disabled []string            `json:"disabledMcpServers"`
}

// lenient reads JSON as the hosts' JavaScript does: the last of two equal keys
// counts, and half a surrogate pair in some other setting is no error.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Parse reads JSON that may have comments and trailing commas. The name is only for messages.
func Parse(name string, data []byte) (*File, error) {
	data, err := standardJSON(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	var root section
	if err := json.Unmarshal(data, &root, lenient); err != nil {
		return nil, fmt.Errorf("%s: %w", name, wrongType(err))
	}
	f := &File{}
	f.add(&root, "")
	if len(f.servers) == 0 {
		return nil, fmt.Errorf("%s has no server under mcpServers or servers, and no field openapi: 3.x or swagger: 2.0: give a host's file that lists MCP servers, or an API's specification", name)
	}
	return f, nil
}

var (
	lineEnds      = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	errorPosition = regexp.MustCompile(`line \d+, column \d+`)
)

// standardJSON's errors are written to follow the name of the file.
func standardJSON(data []byte) ([]byte, error) {
	data = bom.Decode(data)
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("is not UTF-8 text: save it as UTF-8")
	}
	// The parser needs a line break after a comment, even at the end of the file.
	data, err := hujson.Standardize([]byte(lineEnds.Replace(string(data)) + "\n"))
	if err != nil { // The rest of its message quotes the file.
		return nil, fmt.Errorf("is not valid JSON at %s: look there for text outside the braces, a missing comma or brace, a quote that is not a plain \", "+
			"a no-break space, or a \\ that is not doubled", errorPosition.FindString(err.Error()))
	}
	return data, nil
}

// wrongType names the field that could not be decoded, without its value.
func wrongType(err error) error {
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok || semantic.JSONPointer == "" {
		return errors.New("it is not an object of named fields")
	}
	field := strings.Join(slices.Collect(semantic.JSONPointer.Tokens()), ".")
	return fmt.Errorf("the field %s has the wrong type: write it as the host's manual shows", printable.Line(field))
}

func (f *File) add(s *section, project string) {
	if s == nil {
		return
	}
	for _, servers := range []map[string]jsontext.Value{s.MCPServers, s.Servers, s.DottedServers} {
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			f.servers = append(f.servers, server{name, servers[name], project, slices.Contains(s.Disabled, name)})
		}
	}
	f.inputs = append(f.inputs, s.Inputs...)
	f.add(s.MCP, project)
	f.add(s.Settings, project)
	for _, folder := range slices.Sorted(maps.Keys(s.Projects)) {
		f.add(s.Projects[folder], folder)
	}
}

// Names returns the servers' names, as the file has them.
func (f *File) Names() (names []string) {
	for _, s := range f.servers {
		names = append(names, s.name)
	}
	return names
}

// An entry is a server's settings, under each name that some host gives them.
type entry struct {
	Type          string `json:"type"`
	Transport     string `json:"transport"`
	TransportType string `json:"transportType"`
	Disabled      bool   `json:"disabled"`
	Enabled       *bool  `json:"enabled"`

	Command string             `json:"command"`
	Args    []scalar           `json:"args"`
	Env     map[string]*scalar `json:"env"` // null unsets a variable
	EnvFile string             `json:"envFile"`
	Cwd     string             `json:"cwd"`

	URL       string            `json:"url"`
	ServerURL string            `json:"serverUrl"`
	HTTPURL   string            `json:"httpUrl"`
	Headers   map[string]scalar `json:"headers"`

	Others map[string]jsontext.Value `json:",embed"` //nolint:staticcheck // The linter does not know the embed option.
}

// A scalar is a string, or a number or a boolean as it was typed.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if kind := jsontext.Value(data).Kind(); kind == '0' || kind == 't' || kind == 'f' {
		*s = scalar(data)
		return nil
	}
	if json.Unmarshal(data, (*string)(s)) != nil {
		return errors.New("not text")
	}
	return nil
}
