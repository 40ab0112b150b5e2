// Package builtin holds the catalogs that are compiled into the binary.
package builtin

import "embed"

// Files has one NAME.yaml for each catalog.
//
//go:embed *.yaml
var Files embed.FS
