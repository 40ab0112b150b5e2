package config

import (
	"fmt"
	"testing"

	"mcpgate/internal/testkit"
)

func TestWhatCheckSaysOfAPackage(t *testing.T) {
	for mcp, want := range map[string]string{
		"package: clock@1.0.0, args: [1.10]":           "the gateway checks it at its first start",
		"package: clock, record: absent.json":          "warning: it will not run: open ",
		"package: clock, record: mcpgate.yaml":         "it is not the JSON of a record",
		"package: 'pypi:clock'":                        "write pypi:clock==1.2.3, or add record",
		"package: clock@latest":                        "no range or tag",
		"package: clock@1.0.0, command: [npx]":         "a package takes the place",
		"package: clock@1.0.0, acceptUnlisted: true":   "acceptUnlisted has no effect on a package",
		"package: clock@1.0.0, env: {NODE_PATH: /lib}": "NODE_PATH could make the server run code",
		"command: [clock], record: clock.json":         "record has no effect on a command",
	} {
		file := testkit.WriteFile(t, t.TempDir(), "mcpgate.yaml", "endpoints: [{name: corp, path: /mcp, auth: none, sources: [{name: a, mcp: {"+mcp+"}}]}]")
		testkit.Contains(t, fmt.Sprint(Check(file)), want)
	}
}
