package config

import (
	"fmt"
	"os"
	"strings"

	"mcpgate/catalog/catalogfile"
	"mcpgate/internal/filewatch"
	"mcpgate/internal/yamlfile"
)

// Check loads a config, or a catalog by itself, and says what it holds.
func Check(file string) (summary string, err error) {
	data, err := readFile(filewatch.Snapshot{}, file)
	if err != nil {
		return "", err
	}
	f := yamlfile.Parse(file, data)
	if f.Root.Get("endpoints") == nil && (f.Root.Get("tools") != nil || f.Root.Get("name") != nil) {
		c, err := catalogfile.Load(file, data)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%s: catalog %q with %s", file, c.Name, count(len(c.Tools), "tool")), nil
	}
	config, err := load(f, filewatch.Snapshot{}, os.LookupEnv)
	if err != nil {
		return "", err
	}
	lines := []string{fmt.Sprintf("%s: %s", file, count(len(config.Endpoints), "endpoint"))}
	for _, e := range config.Endpoints {
		lines = append(lines, fmt.Sprintf("  %s: %s at %s, for %s", e.Name, count(len(e.Catalog.Tools), "tool"), e.Path, e.Upstream.URL.Host))
	}
	return strings.Join(lines, "\n"), nil
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
