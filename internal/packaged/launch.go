package packaged

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// LoadsCode reports whether a variable could make a server run code that its record does not cover.
func LoadsCode(name string) bool {
	return slices.Contains([]string{
		"NODE_PATH", "NODE_OPTIONS", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONPLATLIBDIR", "PYTHONPYCACHEPREFIX",
		"LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH",
	}, name)
}

// runtimeOf describes what a tree is built for. A Python tree links to its interpreter, so it needs no version.
func runtimeOf(ctx context.Context, ecosystem string) (string, error) {
	platform := ecosystem + " " + runtime.GOARCH
	if ecosystem != npm {
		return platform, nil
	}
	version, err := exec.CommandContext(ctx, "node", "--version").Output()
	if err != nil {
		return "", fmt.Errorf("a package of npm needs node on PATH: %w", err)
	}
	major, _, _ := strings.Cut(string(version), ".") // which is all that a native module depends on
	return platform + " " + major, nil
}

// Command returns the words and the variables that start one of the tree's commands, given the config's.
func (t *Tree) Command(name string, args []string, env map[string]string) ([]string, map[string]string, error) {
	words := t.manifest.Commands[name]
	if len(words) == 0 {
		return nil, nil, fmt.Errorf("the installed package has no command %q: have it checked again", name)
	}
	program := filepath.Join(t.files(), words[0])
	all := map[string]string{}
	maps.Copy(all, env)
	// As under npx and uvx, a server finds the commands of its dependencies first.
	all["PATH"] = filepath.Dir(program) + string(filepath.ListSeparator) + cmp.Or(env["PATH"], os.Getenv("PATH"))
	if t.ecosystem == npm {
		all["NODE_OPTIONS"] = "--no-global-search-paths"
	} else {
		all["PYTHONNOUSERSITE"], all["PYTHONDONTWRITEBYTECODE"] = "1", "1" // root could write despite the modes
	}
	return slices.Concat([]string{program}, words[1:], args), all, nil
}

// Check returns an error unless a process that starts now would find the files as they were installed, and no others.
func (t *Tree) Check() error {
	if err := t.checkFolders(); err != nil {
		return err
	}
	return t.checkFiles()
}

// checkFolders exists because Node looks for a module in every folder above the one that imports it, and has no setting against that.
func (t *Tree) checkFolders() error {
	if t.ecosystem != npm {
		return nil
	}
	dir, err := filepath.EvalSymlinks(t.dir)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrChanged, err)
	}
	for ; ; dir = filepath.Dir(dir) {
		modules := filepath.Join(dir, "node_modules")
		if _, err := os.Stat(modules); err == nil {
			return fmt.Errorf("the server could load code from %s, which no record covers: remove that, or give --state-dir a folder elsewhere", modules)
		}
		if dir == filepath.Dir(dir) {
			return nil
		}
	}
}
