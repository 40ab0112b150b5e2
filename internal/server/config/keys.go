package config

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"mcpgate/gate/identity"
	"mcpgate/gate/identity/keyfile"
	"mcpgate/internal/filewatch"
	"mcpgate/internal/yamlfile"
)

// A KeyFile is a file of the gateway's own keys.
type KeyFile struct {
	Path string
	// Keys is nil only in an outline, if the file is absent.
	Keys *identity.Keys
}

// keyFile reads, and so watches, the key file that n names. It returns nil if n is absent.
func (l *loader) keyFile(n *yamlfile.Node) *KeyFile {
	if n == nil {
		return nil
	}
	path := l.resolve(n.Text())
	if known := l.keyFiles[path]; known != nil {
		return known
	}
	file := &KeyFile{Path: path}
	l.keyFiles[path] = file
	data, err := l.files.ReadFile(path)
	if err == nil {
		file.Keys, err = identity.ParseKeys(path, data)
	}
	switch mistakes, invalid := errors.AsType[yamlfile.Mistakes](err); {
	case invalid:
		l.catalogMistakes = append(l.catalogMistakes, mistakes...)
	case err == nil || l.isOutline(): // The file may be a secret of another host.
	case errors.Is(err, fs.ErrNotExist):
		n.Mistakef("there is no key file %s: correct the path, or run `mcpgate keys create NAME --file %[1]s`", path)
	default:
		n.Mistakef("keys: %v", err)
	}
	return file
}

// warnIfNoKeyHas notes a probable typo in a rule. It is no mistake, or removing a team's last key would stop the reload.
func (l *loader) warnIfNoKeyHas(keys *KeyFile, variable, attribute, file string, line int) {
	if keys == nil || keys.Keys == nil || variable != "actor" || attribute == "id" {
		return
	}
	if slices.ContainsFunc(keys.Keys.Entries(), func(e keyfile.Entry) bool { _, has := e.Attributes[attribute]; return has }) {
		return
	}
	warning := fmt.Sprintf("%s:%d: this reads actor.%s, which no key in %s has, so it is always empty: check the spelling", file, line, attribute, keys.Path)
	if !slices.Contains(l.warnings, warning) {
		l.warnings = append(l.warnings, warning)
	}
}

// reloadKeys gives the config, which is in service, the keys of each key file that has no mistake.
func (c *Config) reloadKeys() {
	for path, file := range c.keyFiles {
		if data, err := (filewatch.Snapshot{}).ReadFile(path); err == nil {
			if next, err := identity.ParseKeys(path, data); err == nil {
				file.Keys.Replace(next)
			}
		}
	}
}
