// Package pip reads pip's settings, and spells names as pip does.
package pip

import (
	"os"
	"path/filepath"
	"strings"

	"mcpgate/internal/bom"
)

// PublicIndex is the index that pip uses by default.
const PublicIndex = "https://pypi.org/simple"

// Normalize spells a package's name as an index does (PEP 503).
func Normalize(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("-_.", r) }), "-")
}

// Settings reads pip's files in pip's order, and then its variables. pip is not asked, since it need not be installed.
func Settings() map[string]string {
	home, _ := os.UserHomeDir()
	config, _ := os.UserConfigDir()
	settings := make(map[string]string)
	for _, name := range []string{
		"/etc/xdg/pip/pip.conf", "/etc/pip.conf",
		filepath.Join(home, ".pip/pip.conf"), filepath.Join(config, "pip/pip.conf"), os.Getenv("PIP_CONFIG_FILE"),
	} {
		if data, err := os.ReadFile(name); err == nil && filepath.IsAbs(name) {
			parse(string(bom.Decode(data)), settings)
		}
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if name, ok := strings.CutPrefix(name, "PIP_"); ok && value != "" {
			settings[Normalize(name)] = value
		}
	}
	return settings
}

// parse adds what a file sets for pip install. A line that is indented further than its key continues the value.
func parse(text string, settings map[string]string) {
	section, key, keyIndent := "", "", 0
	for raw := range strings.Lines(text) {
		line := strings.TrimSpace(raw)
		indent := strings.Index(raw, line)
		switch i := strings.IndexAny(line, "=:"); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case key != "" && indent > keyIndent:
			settings[key] = strings.TrimSpace(settings[key] + " " + line)
		case line[0] == '[':
			section, key = line, ""
		case i > 0 && (section == "[global]" || section == "[install]"):
			key, keyIndent = Normalize(strings.TrimSpace(line[:i])), indent
			settings[key] = strings.TrimSpace(line[i+1:])
		}
	}
}
