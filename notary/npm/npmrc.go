package npm

import (
	"cmp"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const publicRegistry = "https://registry.npmjs.org/"

var variable = regexp.MustCompile(`\$\{(\w+)\??\}`)

// ConfiguredRegistry returns the registry that npm would use outside a project:
// from the environment, the user's npmrc or the global one, or else the public
// registry. It does not run npm, and takes no credentials from its settings.
func ConfiguredRegistry() string {
	home, _ := os.UserHomeDir()
	userFile := cmp.Or(environmentSetting("userconfig"), filepath.Join(home, ".npmrc"))
	setting := func(key string) string { return cmp.Or(environmentSetting(key), fileSetting(userFile, key)) }
	prefix := cmp.Or(setting("prefix"), os.Getenv("PREFIX"), nodePrefix())
	globalFile := cmp.Or(setting("globalconfig"), filepath.Join(prefix, "etc", "npmrc"))

	registry := cmp.Or(setting("registry"), fileSetting(globalFile, "registry"), publicRegistry)
	if u, err := url.Parse(registry); err == nil && u.User != nil {
		u.User = nil
		return u.String()
	}
	return registry
}

func environmentSetting(key string) string {
	name := "npm_config_" + key
	return strings.TrimSpace(cmp.Or(os.Getenv(name), os.Getenv(strings.ToUpper(name))))
}

// fileSetting returns the last value of key in an npmrc. A missing file has none.
func fileSetting(file, key string) string {
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		home, _ := os.UserHomeDir()
		file = filepath.Join(home, rest)
	}
	content, _ := os.ReadFile(file)
	var found string
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\ufeff")) {
		if comment := strings.IndexAny(line, ";#"); comment >= 0 {
			line = line[:comment]
		}
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if strings.HasPrefix(name, "[") {
			break // what follows belongs to a section
		}
		if strings.TrimSpace(name) == key {
			found = strings.Trim(value, " \t\"'")
		}
	}
	return variable.ReplaceAllStringFunc(found, func(reference string) string {
		return os.Getenv(strings.Trim(reference, "${?}"))
	})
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
