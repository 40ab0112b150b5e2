package npm

import (
	"cmp"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"mcpgate/internal/bom"
)

const publicRegistry = "https://registry.npmjs.org/"

var variable = regexp.MustCompile(`\$\{(\w+)\??\}`)

// Configured returns the registry that npm would use outside a project, and
// those of the scopes that have their own: from the environment, the user's npmrc
// or the global one. It does not run npm, and takes no credentials from its settings.
func Configured() (registry string, scopes map[string]string) {
	home, _ := os.UserHomeDir()
	s := environmentSettings()
	s.addFile(cmp.Or(s["userconfig"], filepath.Join(home, ".npmrc")))
	prefix := cmp.Or(s["prefix"], os.Getenv("PREFIX"), nodePrefix())
	s.addFile(cmp.Or(s["globalconfig"], filepath.Join(prefix, "etc", "npmrc")))

	scopes = map[string]string{}
	for key, value := range s {
		if scope, ok := strings.CutSuffix(key, ":registry"); ok && strings.HasPrefix(scope, "@") && value != "" {
			scopes[scope] = withoutCredentials(value)
		}
	}
	return withoutCredentials(cmp.Or(s["registry"], publicRegistry)), scopes
}

func withoutCredentials(registry string) string {
	if u, err := url.Parse(registry); err == nil && u.User != nil {
		u.User = nil
		return u.String()
	}
	return registry
}

type settings map[string]string

func environmentSettings() settings {
	s := settings{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if key, ok := strings.CutPrefix(strings.ToLower(name), "npm_config_"); ok {
			s[key] = cmp.Or(strings.TrimSpace(value), s[key])
		}
	}
	return s
}

// addFile takes from an npmrc the settings that s lacks. A missing file has none.
func (s settings) addFile(file string) {
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		home, _ := os.UserHomeDir()
		file = filepath.Join(home, rest)
	}
	content, _ := os.ReadFile(file)
	found := settings{} // the last of equal keys wins
	for line := range strings.Lines(string(bom.Trim(content))) {
		if comment := strings.IndexAny(line, ";#"); comment >= 0 {
			line = line[:comment]
		}
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if strings.HasPrefix(name, "[") {
			break // what follows belongs to a section
		}
		found[strings.TrimSpace(name)] = variable.ReplaceAllStringFunc(strings.Trim(value, " \t\"'"), func(reference string) string {
			return os.Getenv(strings.Trim(reference, "${?}"))
		})
	}
	for key, value := range found {
		s[key] = cmp.Or(s[key], value)
	}
}

// nodePrefix is the folder above the one that holds node.
func nodePrefix() string {
	node, err := exec.LookPath("node")
	if err == nil {
		node, err = filepath.EvalSymlinks(node)
	}
	if err != nil {
		return "/usr/local"
	}
	return filepath.Dir(filepath.Dir(node))
}
