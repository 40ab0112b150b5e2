//go:build outside

package outside

import (
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// Every server scenario of the suite is in one of these lists.
var (
	mustPass = []string{
		"server-initialize", "server-session-lifecycle", "server-stateless", "server-sse-multiple-streams",
		"ping", "logging-set-level", "completion-complete", "caching", "json-schema-2020-12",
		"dns-rebinding-protection", "http-header-validation", "http-custom-header-server-validation",
		"tools-list", "tools-call-simple-text", "tools-call-image", "tools-call-audio",
		"tools-call-embedded-resource", "tools-call-mixed-content", "tools-call-error",
		"resources-list", "resources-read-text", "resources-read-binary", "resources-templates-read", "sep-2164-resource-not-found",
		"prompts-list", "prompts-get-simple", "prompts-get-with-args", "prompts-get-embedded-resource", "prompts-get-with-image",
		"input-required-result-basic-elicitation", "input-required-result-basic-sampling", "input-required-result-basic-list-roots",
		"input-required-result-request-state", "input-required-result-multiple-input-requests", "input-required-result-multi-round",
		"input-required-result-missing-input-response", "input-required-result-non-tool-request", "input-required-result-result-type",
		"input-required-result-unsupported-methods", "input-required-result-tampered-state", "input-required-result-capability-check",
		"input-required-result-ignore-extra-params", "input-required-result-validate-input",
	}
	excluded = map[string][]string{
		"needs a stream to the client, for notifications":        {"tools-call-with-logging", "tools-call-with-progress", "resources-subscribe", "resources-unsubscribe"},
		"needs a stream to the client, for the server's request": {"tools-call-sampling", "tools-call-elicitation", "elicitation-sep1034-defaults", "elicitation-sep1330-enums"},
		"needs a stream to the client, to resume it":             {"server-sse-polling"},
		"tests the tasks extension, which the gateway does not offer": {
			"tasks-lifecycle", "tasks-capability-negotiation", "tasks-wire-fields", "tasks-request-state-removal", "tasks-mrtr-input",
			"tasks-request-headers", "tasks-dispatch-and-envelope", "tasks-status-notifications", "tasks-required-task-error", "tasks-mrtr-composition",
		},
		"tests the skills extension, which the gateway does not offer": {"sep-2640-skills-directory", "sep-2640-skills-enumeration", "sep-2640-skills-manifest"},
	}
)

// For a legacy client, these need the gateway to issue sessions.
var needSessions = []string{"server-session-lifecycle", "server-sse-multiple-streams"}

// TestConformanceOfSources runs the suite on the Go SDK's conformance server, through the gateway.
func TestConformanceOfSources(t *testing.T) {
	t.Parallel()
	versions := listScenarios(t)
	server := filepath.Join(t.TempDir(), "everything-server")
	if out, err := exec.Command("go", "build", "-o", server, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	overHTTP := func(flag string) string {
		return serve(t, func(port string) *exec.Cmd { return command(t, server, "-http", "127.0.0.1:"+port, flag) }).url()
	}
	gateway := rig.Run(t, "SERVER="+server, "STATELESS_URL="+overHTTP("-stateless=true"), "SESSION_URL="+overHTTP("-stateless=false"),
		"IDENTIFY_URL="+fake.NewUpstream(t).URL+fake.IdentifyPath, "--config", "testdata/conformance.yaml")
	base, keyed := strings.TrimSuffix(gateway.URL, "/stateless"), keyOnInitialize(t, gateway.URL)

	for _, run := range []struct{ server, version string }{
		{"stateless", july2026}, {"stateless", november2025}, {"stateless", june2025},
		{"session", july2026}, {"session", november2025},
		{"stdio", july2026}, {"stdio", november2025},
	} {
		t.Run(run.server+"/"+run.version, func(t *testing.T) {
			t.Parallel()
			// One process for all scenarios, since each takes a second to start.
			results := runSuite(t, base+"/"+run.server, run.version, "--suite", "all")
			for _, scenario := range mustPass {
				switch {
				case !slices.Contains(versions[scenario], run.version):
				case run.server == "session" && needsModernServer(scenario):
				case run.version != july2026 && slices.Contains(needSessions, scenario):
					wantPass(t, runSuite(t, keyed+"/keyed/"+run.server, run.version, "--scenario", scenario), scenario)
				default:
					wantPass(t, results, scenario)
				}
			}
		})
	}
}

// needsModernServer reports whether a scenario has the server ask for input as
// 2026-07-28 does. A server with sessions speaks an older version.
func needsModernServer(scenario string) bool {
	return strings.HasPrefix(scenario, "input-required-result-") && scenario != "input-required-result-unsupported-methods"
}

var listedScenario = regexp.MustCompile(`(?m)^  - (\S+) \[(.*)\]$`)

// listScenarios returns the versions that each scenario applies to. It fails the
// test unless the suite has exactly the scenarios of mustPass and excluded.
func listScenarios(t *testing.T) map[string][]string {
	out, err := command(t, node, conformance, "list", "--server").Output()
	if err != nil {
		t.Fatal(err)
	}
	versions := map[string][]string{}
	for _, match := range listedScenario.FindAllStringSubmatch(string(out), -1) {
		versions[match[1]] = strings.Split(match[2], ",")
	}
	known := slices.Clone(mustPass)
	for reason, scenarios := range excluded {
		t.Logf("excluded, as each %s: %v", reason, scenarios)
		known = append(known, scenarios...)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(known)), slices.Sorted(maps.Keys(versions))); diff != "" {
		t.Fatalf("put each scenario in mustPass or excluded (-those lists +the suite):\n%s", diff)
	}
	return versions
}

// runSuite returns the folder of its results.
func runSuite(t *testing.T, url, version string, flags ...string) string {
	dir := t.TempDir()
	args := append([]string{conformance, "server", "--url", url, "--spec-version", version, "--output-dir", dir}, flags...)
	// It exits with 1 if an excluded scenario fails.
	if out, err := command(t, node, args...).CombinedOutput(); err != nil && !strings.Contains(string(out), "SUMMARY") {
		t.Errorf("%v\n%s", err, out)
	}
	return dir
}

// wantPass requires a scenario to have checked something, with no failure or warning.
func wantPass(t *testing.T, results, scenario string) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(results, "server-"+scenario+"-[0-9]*", "checks.json"))
	if len(files) != 1 {
		t.Errorf("%s has %d results", scenario, len(files))
		return
	}
	passed := false
	for _, check := range decode[[]struct {
		ID      string `json:"id"`
		Status  string `json:"status"`
		Message string `json:"errorMessage"`
	}](t, []byte(testkit.ReadFile(t, files[0]))) {
		switch check.Status {
		case "SUCCESS":
			// Every scenario has this check, even one that skips itself.
			passed = passed || check.ID != "wire-schema-valid"
		case "INFO":
		case "SKIPPED":
			t.Logf("%s skipped %s", scenario, check.ID)
		default:
			t.Errorf("%s: %s: %s: %s", scenario, check.ID, check.Status, check.Message)
		}
	}
	if !passed {
		t.Errorf("%s passed no check", scenario)
	}
}
