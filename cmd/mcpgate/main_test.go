package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"mcpgate": main})
}

// The scripts cover commands that end by themselves; e2e covers those that serve.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			// Only mcpgate is on PATH, whatever Envoy this host has.
			env.Setenv("PATH", filepath.SplitList(env.Getenv("PATH"))[0])
			env.Setenv("MCPGATE_LISTEN", "127.0.0.1:0")
			return nil
		},
	})
}
