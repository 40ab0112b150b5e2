package notary

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcpgate/catalog/lockfile"
	"mcpgate/internal/testkit"
	"mcpgate/notary/install"
	"mcpgate/notary/npmtest"
	"mcpgate/notary/record"
	"mcpgate/sandbox"
)

const nodeScript = "#!/usr/bin/env node\n"

func withCommand(name, fields, script string) npmtest.Package {
	return npmtest.Package{Files: map[string]string{
		"package.json": fmt.Sprintf(`{"name":%q,"version":"1.0.0",%s"bin":{%[1]q:"cli.js","zalias":"cli.js"}}`, name, fields), "cli.js": script,
	}}
}

// The fixtures are harmless: they touch only the sandbox's decoys, and a name that does not exist.
func TestCommands(t *testing.T) {
	t.Parallel()
	const (
		readKey = `require("fs").readFileSync(process.env.HOME + "/.ssh/id_rsa")`
		readAWS = `require("fs").readFileSync(process.env.HOME + "/.aws/credentials")`
		lookUp  = `require("dns").lookup("a.invalid", () => {%s})`
	)
	n, server := newNotary(t, realRunner(t, 0))
	n.slotWait = checkTime
	var checks sync.WaitGroup // they mostly wait, so more of them run at once than t.Parallel would allow
	for _, tc := range []struct{ name, script, want, shows string }{
		{"usage", "#!/bin/sh\necho Usage; exit 2", "approved no_install_steps", `"sameAs":"usage","outcome":"exited","exitCode":2`},
		{"echoes", "#!/bin/sh\ncat", "approved no_install_steps", `"outcome":"waited"`},
		{"settings", "#!/bin/sh\nmkdir ~/.config/settings; echo > ~/.config/settings/a", "approved no_install_steps", "~/.config/settings/a"},
		{"meddles", "#!/bin/sh\necho > ~/.claude.json", "manual_review start_wrote_outside", ""},
		{"reads-key", "#!/bin/sh\ncat ~/.ssh/id_rsa", "rejected start_read_credentials", "~/.ssh/id_rsa"},
		{"reads-at-end", nodeScript + `process.stdin.resume().on("end", () => ` + readKey + `)`, "rejected start_read_credentials", ""},
		{"reads-then-dials", nodeScript + readAWS + ";" + fmt.Sprintf(lookUp, ""), "rejected start_read_credentials", "and then tried"},
		{"dials-then-reads", nodeScript + fmt.Sprintf(lookUp, readAWS+";process.exit()"), "manual_review start_read_credentials", "a.invalid"},
		{"lacks-module", nodeScript + `require("absent")`, "manual_review start_failed", `"outcome":"failed"`},
		{"misfits", "#!/usr/bin/env python3\nimport os; os.absent()", "manual_review start_failed", "AttributeError"},
		{"throws", nodeScript + `throw new Error("broken")`, "manual_review start_failed", "exception"},
		{"throws-its-help", nodeScript + `throw new Error("Usage: a FILE")`, "approved no_install_steps", `"outcome":"exited"`},
		{"lingers", "#!/bin/sh\nsleep 60", "approved no_install_steps", `"outcome":"stopped"`},
		{"lacks-interpreter", "#!/usr/bin/env absent\n", "manual_review start_failed", ""},
	} {
		checks.Go(func() {
			server.Publish(withCommand(tc.name, "", tc.script))
			if got := n.mustCheck(t, Request{Package: tc.name}); got.outcome() != tc.want || !strings.Contains(got.String(), tc.shows) {
				t.Errorf("%s: want %s showing %q, got %v", tc.name, tc.want, tc.shows, got)
			}
		})
	}
	checks.Wait()
}

func TestAServersToolsAreSigned(t *testing.T) {
	t.Parallel()
	n, server := newNotary(t, realRunner(t, 0))
	server.Publish(withCommand("a", `"main":"cli.js",`, testkit.ReadFile(t, "testdata/server.txt")))
	if got := n.mustCheck(t, Request{Package: "a"}); got.outcome() != "approved no_install_steps" || got.Commands[0].Outcome != record.Exited {
		t.Errorf("without its variable: %v", got)
	}

	launch := Launch{Command: "zalias", Args: []string{"second"}, Env: map[string]string{"API_KEY": "$PATH\u200b"}}
	got := n.mustCheck(t, Request{Package: "a", Launch: launch})
	tool := func(definition string) record.Tool {
		name, digest := lockfile.DigestOf([]byte(definition))
		return record.Tool{Name: name, Digest: fmt.Sprintf("%x", digest)}
	}
	want := record.Command{
		Name: "zalias", Args: launch.Args, Env: launch.Env, Outcome: record.MCP,
		Server: record.Server{Name: "fixture", Version: "1", ProtocolVersion: "2025-06-18", InstructionsDigest: fmt.Sprintf("%x", sha256.Sum256([]byte("Be brief.")))},
		Tools:  []record.Tool{tool(`{"inputSchema":{"type":"object"},"name":"first"}`), tool(`{"name":"second","description":"$PATH\u200b"}`)},
	}
	if diff := cmp.Diff(want, got.Commands[0]); diff != "" || got.outcome() != "manual_review hidden_text" {
		t.Errorf("%v (-want +got):\n%s", got, diff)
	}
	var printed strings.Builder
	PrintResult(&printed, got)
	for _, text := range []string{"first, second", "a: another name for zalias", "invisible_characters at /description of second", "| starting"} {
		if !strings.Contains(printed.String(), text) {
			t.Errorf("%q is not in:\n%s", text, &printed)
		}
	}
}

func TestBadLaunches(t *testing.T) {
	t.Parallel()
	r := newCountingRunner()
	n, server := newNotary(t, r)
	server.Publish(withCommand("a", "", ""))
	server.Publish(plain("b"))
	variable := func(name string) Request {
		return Request{Package: "a", Launch: Launch{Env: map[string]string{name: "x"}}}
	}
	for want, request := range map[string]Request{
		"NODE_OPTIONS could": variable("NODE_OPTIONS"), "LD_PRELOAD could": variable("LD_PRELOAD"), "HOME could": variable("HOME"),
		"Npm_Config_x could": variable("Npm_Config_x"), "not the name": variable("PATH=a"),
		"NUL":                  {Package: "a", Launch: Launch{Args: []string{"\x00"}}},
		`it has "a", "zalias"`: {Package: "a", Launch: Launch{Command: "c"}},
		"has no command,":      {Package: "b", Launch: Launch{Args: []string{"."}}},
	} {
		_, err := n.Check(t.Context(), request, func(string) {})
		if mistake, _ := errors.AsType[RequestError](err); !strings.Contains(string(mistake), want) || r.runs.Load() > 0 {
			t.Errorf("want %q and no run, got %v", want, err)
		}
	}
}

func TestTooManyCommands(t *testing.T) {
	t.Parallel()
	n, server := newNotary(t, newCountingRunner())
	bins := []string{`"last":"cli.js"`}
	for i := range maxCommands {
		bins = append(bins, fmt.Sprintf(`"c%d":"c%[1]d.js"`, i))
	}
	server.Publish(npmtest.Package{Files: map[string]string{"package.json": `{"name":"a","version":"1.0.0","bin":{` + strings.Join(bins, ",") + `}}`}})
	if got := n.mustCheck(t, Request{Package: "a"}); got.outcome() != "manual_review too_many_commands" || len(got.Commands) != maxCommands {
		t.Error(got)
	}
}

func TestCredentialsAcrossSteps(t *testing.T) {
	read := func(pkg string, phase install.Phase, files ...string) step {
		return step{StepResult: sandbox.StepResult{Observed: sandbox.Observed{Credentials: files}}, origin: origin{pkg: pkg}, phase: phase}
	}
	dial := func(pkg string, phase install.Phase) step {
		return step{StepResult: sandbox.StepResult{Observed: sandbox.Observed{DNS: []string{"a.invalid"}}}, origin: origin{pkg: pkg}, phase: phase}
	}
	const aws, kube, load, start = "~/.aws/credentials", "~/.kube/config", install.Load, install.Start
	for _, tc := range []struct {
		want  string
		steps []step
	}{
		{"manual_review load_read_credentials", []step{read("a", load, aws), read("a", start, aws)}},
		{"manual_review load_read_credentials", []step{dial("a", install.Install), read("a", load, aws)}},
		{"manual_review load_read_credentials", []step{read("a", load, aws), read("b", load, kube), dial("c", start)}},
		{"rejected ran_read_credentials", []step{read("a", install.Install, aws)}},
		{"rejected load_read_credentials", []step{read("a", load, aws, kube)}},
		{"rejected load_read_credentials", []step{read("a", load, "/etc/shadow")}},
		{"rejected start_read_credentials", []step{read("a", load, aws), read("a", start, kube)}},
		{"rejected start_read_credentials", []step{read("a", load, aws), dial("a", start)}},
	} {
		if j := judge(&evidence{code: true, steps: tc.steps}); string(j.verdict)+" "+j.code != tc.want {
			t.Errorf("want %s, got %+v from %+v", tc.want, j, tc.steps)
		}
	}
}

func TestOwnSettings(t *testing.T) {
	c := command{Command: install.Command{Name: "claude", Package: "@acme/my_tool@1.0.0"}}
	for path, want := range map[string]bool{
		"~/.config/my-tool/a.json": true, "~/.my_toolrc": true, "~/.local/share": true, "~/.acme/log": true,
		"~/.config/configstore/update-notifier-@acme/my_tool.json.123": true,
		"~/.claude.json": false, "~/.config/Claude/a": false, "~/.local/bin/my-tool": false, "~/.my-toolbox": false, "~/my-tool": false, "/tmp/my-tool": false,
	} {
		if c.ownsSettings(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}
