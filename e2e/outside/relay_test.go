//go:build outside

package outside

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Where `make outside` installs the runtimes.
const (
	node    = "../../.tools/conda/bin/node"
	python1 = "../../.tools/venv-sdk1/bin/python"
	python2 = "../../.tools/venv-sdk2/bin/python"
)

func TestOtherSDKs(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]client{
		"TypeScript 1":                {connect: relay(node, "node/sdk1.ts"), version: november2025},
		"TypeScript 1, header pinned": {connect: relay(node, "node/sdk1.ts", november2025), version: november2025},
		"TypeScript 2":                {connect: relay(node, "node/sdk2.ts"), version: november2025},
		"TypeScript 2, auto":          {connect: relay(node, "node/sdk2.ts", "auto"), version: july2026},
		"Python 1":                    {connect: relay(python1, "python/sdk1.py"), version: november2025},
		"Python 2":                    {connect: relay(python2, "python/sdk2.py", "auto"), version: july2026},
		"Python 2, legacy":            {connect: relay(python2, "python/sdk2.py", "legacy"), version: november2025},
		"kenwea-mcp":                  {connect: relay(python1, "python/kenwea.py"), version: november2025, raises: true},
	} {
		t.Run(name, c.runScenario)
	}
}

// relay connects through a script, so that one scenario serves every language.
// The script connects to MCPGATE_URL with MCPGATE_API_KEY and prints a
// [connection]. It then prints the result of each [request] that it reads.
// Each is one line of JSON. A library that can be asked for input answers {"name": "Ada"}.
func relay(program string, args ...string) func(t *testing.T, url, key string) connection {
	return func(t *testing.T, url, key string) connection {
		cmd := command(t, program, args...)
		cmd.Env = append(cmd.Env, "MCPGATE_URL="+url, "MCPGATE_API_KEY="+key)
		cmd.Stderr = t.Output()
		stdin, err := cmd.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		stdout, err := cmd.StdoutPipe()
		if err != nil {
			t.Fatal(err)
		}
		if err := cmd.Start(); err != nil {
			t.Fatalf("%v; `make outside` installs it", err)
		}
		t.Cleanup(func() {
			stdin.Close()
			if err := cmd.Wait(); err != nil {
				t.Errorf("%s: %v", cmd, err)
			}
		})

		lines := bufio.NewReader(stdout)
		next := func() []byte {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				t.Fatalf("reading from %s: %v", cmd, err)
			}
			return line
		}
		conn := decode[connection](t, next())
		conn.send = func(r request) jsontext.Value {
			fmt.Fprintf(stdin, "%s\n", encode(t, r))
			return next()
		}
		return conn
	}
}

// command prepares a program that sees none of the developer's proxies, keys or settings.
func command(t *testing.T, program string, args ...string) *exec.Cmd {
	// Not t.Context, which ends before a relay has had the chance to disconnect.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "NO_COLOR=1"}
	return cmd
}
