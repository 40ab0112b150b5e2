package config

import (
	"errors"
	"io/fs"

	"mcpgate/gate/identity"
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
