// Command project times the notary's check of a project with 530 popular npm packages,
// and prints the table for docs/performance.md. It fails unless the project is approved.
//
// It needs the registry that npm is configured with, so CI does not run it.
package main

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

//go:embed lock.json
var lock string

// olderLodash changes one package of the lock file.
var olderLodash = strings.NewReplacer("4.17.21", "4.17.20",
	"sha512-v2kDEe57lecTulaDIuNTPy3Ry4gLGJ6Z1O3vE1krgXZNrsQ+LFTGHVxVjcXPs17LhbZVGedAJv8XZ1tvj5FvSg==",
	"sha512-PlhdFcillOINfeV7Ni6oF1TAEayyZBoZ8bcshTHqOYJYlrqzRK5hagpagky5o4HfCzzd1TRkXPMFq6cKk9rGmA==")

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "Give the path of mcpgate, or run `make project`.")
		os.Exit(1)
	}
	if err := measure(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func measure(mcpgate string) error {
	dir, err := os.MkdirTemp("", "mcpgate-project-") // so that nothing is cached at first
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Println("| Check | Seconds | CPU seconds |\n|---|--:|--:|")
	for _, round := range []struct{ name, lock string }{
		{"With an empty cache", lock}, {"With nothing changed", lock}, {"With one package changed", olderLodash.Replace(lock)},
	} {
		if err := os.WriteFile(filepath.Join(dir, "package-lock.json"), []byte(round.lock), 0o600); err != nil {
			return err
		}
		cmd := exec.Command(mcpgate, "notary", "check", "--state-dir", filepath.Join(dir, "state"), dir)
		started := time.Now()
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s%w", out, err)
		}
		fmt.Printf("| %s | %.1f | %.1f |\n", round.name, time.Since(started).Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
	}
	return nil
}
