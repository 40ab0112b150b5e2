// Package envfile reads and writes files of NAME=value lines. A value in double
// quotes has JSON's escapes, and a $ is never expanded, so any text survives.
package envfile

import (
	"bytes"
	"fmt"

	"github.com/hashicorp/go-envparse"

	"mcpgate/internal/bom"
	"mcpgate/internal/jsontree"
)

// Parse returns a file's variables. An error names the line, and holds no value.
func Parse(data []byte) (map[string]string, error) {
	return envparse.Parse(bytes.NewReader(bom.Decode(data)))
}

// Line returns the line that [Parse] reads as this variable.
func Line(name, value string) string {
	return fmt.Sprintf("%s=%s\n", name, []byte(jsontree.Encode(value)))
}
