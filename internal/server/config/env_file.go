package config

import (
	"errors"
	"io/fs"

	"mcpgate/internal/envfile"
	"mcpgate/internal/yamlfile"
)

// readEnvFile reads the config's envFile. One that is absent is no mistake: it is
// kept out of Git, and elsewhere the environment may hold all of its variables.
func (l *loader) readEnvFile(n *yamlfile.Node) {
	if n.Text() == "" || l.isOutline() {
		return
	}
	data, err := l.files.ReadFile(l.resolve(n.Text()))
	if err == nil {
		l.fileEnv, err = envfile.Parse(data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		n.Mistakef(`envFile %s: %v; it must be readable, with one NAME="value" on each line`, n.Text(), err)
	}
}

// fromEnvFile returns a variable's exact value in the envFile, unless the environment gives it one.
func (l *loader) fromEnvFile(name string) (value string, ok bool) {
	if value, _ := l.lookupEnv(name); value != "" {
		return "", false
	}
	value, ok = l.fileEnv[name]
	return value, ok
}
