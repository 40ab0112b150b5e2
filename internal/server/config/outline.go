package config

import (
	"mcpgate/internal/filewatch"
	"mcpgate/internal/yamlfile"
)

// Outline is [Load] for a host that has none of a config's secrets. Each ${NAME}
// stays as it is written, a URL that holds one is nil, and no caFile is read.
// The result can be compared, and cannot be served.
func Outline(f *yamlfile.File) (*Config, error) { return load(f, filewatch.Snapshot{}, nil) }

func (l *loader) outlining() bool { return l.lookupEnv == nil }
