//go:build module

package main

import (
	"fmt"

	"mcpgate/envoy/module"
	"mcpgate/envoy/module/abi"
	"mcpgate/internal/server"
)

// `make module` builds this program as a library for Envoy, which never calls main.
func init() { abi.Start = startInEnvoy }

// startInEnvoy runs the parent's command line, and returns once the gate can serve. The end of the command is the end of Envoy.
func startInEnvoy() *module.Adapter {
	parent, err := server.JoinParent(buildVersion())
	if parent == nil {
		exit(1, fmt.Sprintf("mcpgate: %v\n", err))
	}
	go func() {
		if err == nil {
			root := rootCommand(func() {})
			root.AddCommand(runCommand(parent))
			root.SetArgs(parent.Args)
			err = root.Execute()
		}
		parent.End(err)
		exit(0, "")
	}()
	return <-parent.Adapter
}
