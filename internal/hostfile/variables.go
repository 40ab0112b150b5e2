package hostfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A template is text in which each reference is a variable's name between two NULs.
// It can thus be split as a URL or an argument is, and no text passes for a reference.
type template = string

const mark = "\x00"

var marked = regexp.MustCompile(`\x00(\w+)\x00`)

var errNUL = errors.New("one of its values holds a NUL character")

func hasReference(t template) bool { return strings.Contains(t, mark) }

// render writes a template as a config has it.
func render(t template) string { return marked.ReplaceAllString(t, "$${$1}") }

// variables are those that the sources refer to.
type variables struct {
	values map[string]string
	// inFile holds every word of the servers' entries, so that no new variable takes the name of one of theirs.
	inFile map[string]bool
}

var identifier = regexp.MustCompile(`\w+`)

func newVariables(f *File) *variables {
	v := &variables{values: map[string]string{}, inFile: map[string]bool{}}
	for _, s := range f.servers {
		for _, word := range identifier.FindAllString(string(s.json), -1) {
			v.inFile[word] = true
		}
	}
	return v
}

func (v *variables) clone() *variables { return &variables{maps.Clone(v.values), v.inFile} }

// variableName starts with MCP_ because the environment overrides the file of values:
// the TOKEN of a server named github must not become whatever GITHUB_TOKEN is in some shell.
func variableName(words ...string) string {
	name := strings.ToUpper(strings.Join(identifier.FindAllString(strings.Join(words, " "), -1), "_"))
	return "MCP_" + name
}

// add gives a value a variable of its own.
func (v *variables) add(base, value string) template {
	name := base
	for n := 2; ; n++ {
		if old, taken := v.values[name]; !v.inFile[name] && (!taken || old == value) {
			v.values[name] = value
			return mark + name + mark
		}
		name = fmt.Sprint(base, "_", n)
	}
}

var rendered = regexp.MustCompile(`\$\{(\w+)\}`)

func (v *variables) required(sources []Source) (names []string) {
	for _, s := range sources {
		for _, text := range slices.Concat([]string{s.URL}, s.Command, slices.Collect(maps.Values(s.Env)), slices.Collect(maps.Values(s.Headers))) {
			for _, match := range rendered.FindAllStringSubmatch(text, -1) {
				if _, has := v.values[match[1]]; !has {
					names = append(names, match[1])
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var (
	// hostReference allows one reference inside another, as in ${A:-${B}}.
	hostReference = regexp.MustCompile(`\$\{((?:[^{}]|\{[^{}]*\})*)\}`)
	envReference  = regexp.MustCompile(`(?s)^(?:env:)?([A-Za-z_]\w*)(:-(.*))?$`)
	// editorReference matches those of VS Code's variables that only a running editor has.
	editorReference = regexp.MustCompile(`^(command:|config:|workspaceFolder:|(file|relativeFile)([A-Z]\w*)?$|(selectedText|lineNumber|execPath)$)`)
)

// resolve reads the references in a host's text. Those to a variable of env, the
// server's own environment, get its value. What no host expands stays text.
func (c *converter) resolve(text string, env map[string]template) template {
	if hasReference(text) {
		c.err = cmp.Or(c.err, errNUL)
	}
	return hostReference.ReplaceAllStringFunc(text, func(written string) string {
		inner := written[2 : len(written)-1]
		if value, ok := c.predefined(inner); ok {
			return value
		}
		if id, ok := strings.CutPrefix(inner, "input:"); ok {
			return c.input(id)
		}
		match := envReference.FindStringSubmatch(inner)
		switch {
		case editorReference.MatchString(inner):
			c.err = cmp.Or(c.err, errors.New("it uses a ${variable} that only the editor knows: write the value in its place"))
			return written
		case match == nil:
			return written
		}
		if value, own := env[match[1]]; own {
			return value
		}
		if match[2] != "" {
			return c.withDefault(match[1], c.resolve(match[3], env))
		}
		return mark + match[1] + mark
	})
}

func (c *converter) predefined(name string) (value string, ok bool) {
	switch name {
	case "workspaceFolder", "workspaceRoot", "cwd", "CLAUDE_PROJECT_DIR":
		return c.workspace, true
	case "workspaceFolderBasename":
		return filepath.Base(c.workspace), true
	case "pathSeparator", "/":
		return "/", true
	case "userHome":
		return mark + "HOME" + mark, true
	}
	return "", false
}

func (c *converter) input(id string) template {
	name := variableName("input", id)
	if i := slices.IndexFunc(c.inputs, func(in input) bool { return in.ID == id }); i >= 0 && c.inputs[i].Default != "" {
		return c.withDefault(name, string(c.inputs[i].Default))
	}
	return mark + name + mark
}

// withDefault puts a default among the values, which the environment overrides.
// A variable can have only one there, and it cannot refer to another variable.
func (c *converter) withDefault(name string, fallback template) template {
	if old, has := c.variables.values[name]; has && old != fallback || hasReference(fallback) {
		c.notef("it uses its default for %s, even if that variable is set", name)
		return c.hide(fallback, name)
	}
	c.variables.values[name] = fallback
	return mark + name + mark
}

// path resolves the name of a file or a folder at once, since a config's dir takes no variable.
func (c *converter) path(field, text string) string {
	path := marked.ReplaceAllStringFunc(c.resolve(withHome(text), nil), func(reference string) string {
		name := strings.Trim(reference, mark)
		value := cmp.Or(os.Getenv(name), c.variables.values[name])
		if value == "" {
			c.err = cmp.Or(c.err, fmt.Errorf("its %s needs the variable %s: set it, and import again", field, name))
		}
		return value
	})
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(c.workspace, path)
}

func withHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return "${userHome}" + path[1:]
	}
	return path
}
