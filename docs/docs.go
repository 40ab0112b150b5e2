// Package docs holds the part of the manual that mcpgate itself shows.
package docs

import _ "embed"

// Errors is errors.md. The host's help pages are made from the rows of its tables.
//
//go:embed errors.md
var Errors string
