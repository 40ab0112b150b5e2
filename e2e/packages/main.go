// Command packages has the notary judge popular, harmless packages and MCP servers, and
// prints the tables for docs/performance.md. It fails if one is rejected, if one is held for
// review for any reason but the network, or if a server lists no tools.
//
// It needs the registries that npm and pip are configured with, so CI does not run it.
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
	// The scripts may be a dependency's. docopt is a source distribution, and setuptools has a .pth file.
	withScripts = strings.Fields(`
		@parcel/watcher@2.5.1 @prisma/client@6.17.0 @scarf/scarf@1.4.0 @swc/core@1.13.5 argon2@0.44.0
		bcrypt@6.0.0 better-sqlite3@12.4.1 bufferutil@4.0.9 core-js@3.45.1 cypress@14.5.4
		electron@38.2.2 es5-ext@0.10.64 esbuild@0.25.10 msw@2.11.5 next@15.5.9
		protobufjs@7.5.4 puppeteer@24.23.0 sharp@0.34.4 sqlite3@5.1.7
		pypi:docopt==0.6.2 pypi:setuptools==80.9.0`)
	withoutScripts = strings.Fields(`
		axios@1.12.2 chalk@5.6.2 commander@14.0.1 eslint@9.37.0 express@5.1.0 lodash@4.17.21
		ms@2.1.3 prettier@3.6.2 react@19.2.0 typescript@5.9.3 webpack@5.102.1
		pypi:black==25.9.0 pypi:boto3==1.40.50 pypi:cryptography==46.0.2 pypi:flask==3.1.2
		pypi:numpy==2.3.3 pypi:pandas==2.3.3 pypi:pyyaml==6.0.3 pypi:requests==2.32.5`)
	// Each is the arguments of a check.
	servers = []string{
		"@modelcontextprotocol/server-everything@2026.8.31",
		"@modelcontextprotocol/server-filesystem@2026.8.31 -- .",
		"@modelcontextprotocol/server-github@2025.4.8",
		"@modelcontextprotocol/server-memory@2026.8.31",
		"@modelcontextprotocol/server-sequential-thinking@2026.8.31",
		"@modelcontextprotocol/server-slack@2025.4.25 --env SLACK_BOT_TOKEN --env SLACK_TEAM_ID",
		"@notionhq/notion-mcp-server@2.5.2",
		"@playwright/mcp@0.0.88",
		"@upstash/context7-mcp@4.7.1",
		"tavily-mcp@0.2.22 --env TAVILY_API_KEY",
		"pypi:mcp-server-fetch==2026.10.24",
		"pypi:mcp-server-time==2026.10.19",
	}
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
	return errors.Join(append(failures, checkServers(mcpgate, state))...)
}

func checkServers(mcpgate, state string) error {
	fmt.Println("\n| MCP server | Verdict | Reason code | Protocol | Tools |\n|---|---|---|---|--:|")
	var failures []error
	for _, arguments := range servers {
		r, err := check(mcpgate, state, strings.Fields(arguments)...)
		if err == nil {
			var server record.Command
			if i := slices.IndexFunc(r.Commands, func(c record.Command) bool { return len(c.Tools) > 0 }); i >= 0 {
				server = r.Commands[i]
			} else {
				err = errors.New("it lists no tools")
			}
			fmt.Printf("| `%s` | %s | `%s` | %s | %d |\n", arguments, r.Verdict, r.ReasonCode, server.Server.ProtocolVersion, len(server.Tools))
			err = errors.Join(err, unexpectedVerdict(r))
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", arguments, err))
		}
	}
	return errors.Join(failures...)
}

func check(mcpgate, state string, arguments ...string) (r notary.Result, _ error) {
	var stderr strings.Builder
	cmd := exec.Command(mcpgate, append([]string{"notary", "check", "--json", "--state-dir", state}, arguments...)...)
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
	if hasScripts != (len(r.InstallSteps) > 0) {
		return fmt.Errorf("it is in the wrong list: its install steps are %q", r.InstallSteps)
	}
	return unexpectedVerdict(r)
}

func unexpectedVerdict(r notary.Result) error {
	if r.Verdict != record.Approved && !strings.HasSuffix(r.ReasonCode, "_tried_network") {
		return errors.New(r.VerdictReason)
	}
	return nil
}
