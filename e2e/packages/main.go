// Command packages has the notary judge popular, harmless npm packages, and
// prints the table for docs/performance.md. It fails if one is rejected, or held for
// review for any reason but a download.
//
// It needs the registry that npm is configured with, so CI does not run it.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/notary"
	"mcpgate/notary/record"
)

// The versions are pinned because a new release is not yet known to be harmless.
var (
	// The scripts may be a dependency's.
	withScripts = strings.Fields(`
		@parcel/watcher@2.5.1 @prisma/client@6.17.0 @scarf/scarf@1.4.0 @swc/core@1.13.5 argon2@0.44.0
		bcrypt@6.0.0 better-sqlite3@12.4.1 bufferutil@4.0.9 core-js@3.45.1 cypress@14.5.4
		electron@38.2.2 es5-ext@0.10.64 esbuild@0.25.10 msw@2.11.5 next@15.5.9
		protobufjs@7.5.4 puppeteer@24.23.0 sharp@0.34.4 sqlite3@5.1.7`)
	withoutScripts = strings.Fields(`
		axios@1.12.2 chalk@5.6.2 commander@14.0.1 eslint@9.37.0 express@5.1.0 lodash@4.17.21
		ms@2.1.3 prettier@3.6.2 react@19.2.0 typescript@5.9.3 webpack@5.102.1`)
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "Give the path of mcpgate, or run `make packages`.")
		os.Exit(1)
	}
	if err := checkAll(os.Args[1]); err != nil {
		fmt.Fprintf(os.Stderr, "%v\nSee why with `mcpgate notary check PACKAGE`.\n", err)
		os.Exit(1)
	}
}

func checkAll(mcpgate string) error {
	state, err := os.MkdirTemp("", "mcpgate-packages-") // so that nothing is cached
	if err != nil {
		return err
	}
	defer os.RemoveAll(state)

	fmt.Println("| Package | Dependencies | Verdict | Reason code | Hosts tried | Seconds |\n|---|--:|---|---|---|--:|")
	var failures []error
	for _, spec := range slices.Concat(withScripts, withoutScripts) {
		started := time.Now()
		r, err := check(mcpgate, state, spec)
		if err == nil {
			fmt.Printf("| %s | %d | %s | `%s` | %s | %.1f |\n",
				spec, len(r.Dependencies), r.Verdict, r.ReasonCode, strings.Join(r.Observed.DNS, ", "), time.Since(started).Seconds())
			err = unexpectedResult(r, slices.Contains(withScripts, spec))
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", spec, err))
		}
	}
	return errors.Join(failures...)
}

func check(mcpgate, state, spec string) (r notary.Result, _ error) {
	var stderr strings.Builder
	cmd := exec.Command(mcpgate, "notary", "check", "--json", "--state-dir", state, spec)
	cmd.Stderr = &stderr
	out, err := cmd.Output() // most verdicts have an exit code of their own
	switch {
	case json.Unmarshal(out, &r) != nil:
		return r, errors.Join(err, fmt.Errorf("no result: %s", &stderr))
	case !r.Checked:
		return r, errors.New(r.Reason)
	}
	return r, nil
}

func unexpectedResult(r notary.Result, hasScripts bool) error {
	switch {
	case r.Verdict != record.Approved && r.ReasonCode != "ran_tried_network":
		return errors.New(r.VerdictReason)
	case hasScripts != (len(r.InstallSteps) > 0):
		return fmt.Errorf("it is in the wrong list: its install steps are %q", r.InstallSteps)
	}
	return nil
}
