//go:build outside

package outside

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/notary"
	"mcpgate/notary/npmtest"
)

// TestRecordsWithStandardTools runs the commands of docs/notary.md on a record from a gateway.
func TestRecordsWithStandardTools(t *testing.T) {
	t.Parallel()
	files := map[string]string{"package.json": `{"name":"quiet","version":"1.0.0","scripts":{"install":"echo déjà"}}`, "index.js": ""}
	registry, state := npmtest.NewServer(t), t.TempDir()
	registry.Publish(npmtest.Package{Files: files})
	gateway := rig.Run(t, pathWithTools(t), "--demo", "--state-dir", state, "--notary-registry", registry.URL, "--notary-ca", registry.CAFile)
	base := strings.TrimSuffix(gateway.URL, "/mcp/v1")

	record := rig.NewClient(base+"/notary/v1").Call(t, "kenwea.notary.check", `{"package":"quiet"}`).OK(t).Text
	result := decode[notary.Result](t, []byte(record))
	if result.ReasonCode != "ran_ok" && (result.ReasonCode != "trace_unavailable" || testkit.InCI()) {
		t.Errorf("with a Node from outside the system's folders: %s %+v", result.ReasonCode, result.Notes)
	}
	keysAfter := func(args ...string) string {
		if out, err := rig.Command(t, append([]string{"notary", "keys", "--state-dir", state}, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return rig.NewClient(base+notary.KeysPath).Do(t, http.MethodGet, nil).Body
	}
	active, retired, revoked := keysAfter("list"), keysAfter("rotate"), keysAfter("revoke", result.Attestation.KeyID)

	artifact := string(npmtest.Tarball(files))
	otherArtifact := artifact[:4] + "x" + artifact[5:] // a byte of the gzip header's time
	changed := func(text string) string { return strings.Replace(text, "quiet@1.0.0", "quiet@1.0.1", 1) }
	statement, err := result.Envelope.DecodeB64Payload()
	if err != nil {
		t.Fatal(err)
	}
	otherPayload, otherStatement := result, result
	otherPayload.Attestation.Payload = changed(result.Attestation.Payload)
	otherStatement.Envelope.Payload = base64.StdEncoding.EncodeToString([]byte(changed(string(statement))))

	const openssl, cosign = "With openssl", "With cosign"
	for _, tc := range []struct {
		name, heading, record, keys, artifact string
		valid                                 bool
		shows                                 string
	}{
		{"as issued", openssl, record, active, artifact, true, "Signature Verified Successfully"},
		{"retired key", openssl, record, retired, artifact, true, "Signature Verified Successfully"},
		{"revoked key", openssl, record, revoked, artifact, false, "no such key"},
		{"one byte of the payload", openssl, string(encode(t, otherPayload)), active, artifact, false, "Signature Verification Failure"},
		{"one byte of the artifact", openssl, record, active, otherArtifact, false, "artifact.tgz: FAILED"},
		{"as issued", cosign, record, active, artifact, true, "Verified OK"},
		{"one byte of the statement", cosign, string(encode(t, otherStatement)), active, artifact, false, "accepted signatures do not match threshold"},
		{"one byte of the artifact", cosign, record, active, otherArtifact, false, "no matching subject digest"},
	} {
		t.Run(tc.heading+", "+tc.name, func(t *testing.T) {
			out, err := runOffline(t, published(t, "The key")+published(t, tc.heading),
				map[string]string{"record.json": tc.record, "keys.json": tc.keys, "artifact.tgz": tc.artifact})
			if (err == nil) != tc.valid || !strings.Contains(out, tc.shows) {
				t.Errorf("want valid %v and %q, got %v:\n%s", tc.valid, tc.shows, err, out)
			}
		})
	}
}

// published returns the first shell block under a heading of docs/notary.md.
func published(t *testing.T, heading string) string {
	page, err := os.ReadFile("../../docs/notary.md")
	_, section, _ := strings.Cut(string(page), "### "+heading+"\n")
	_, block, _ := strings.Cut(section, "```sh\n")
	script, _, found := strings.Cut(block, "```")
	if !found {
		t.Fatalf("docs/notary.md has no commands under %q: %v", heading, err)
	}
	return script
}

func pathWithTools(t *testing.T) string {
	tools, err := filepath.Abs(filepath.Dir(node))
	if err != nil {
		t.Fatal(err)
	}
	return "PATH=" + tools + ":" + os.Getenv("PATH")
}

// runOffline runs a script in a folder that holds files, behind a proxy that fails the test if it is used.
func runOffline(t *testing.T, script string, files map[string]string) (string, error) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the commands asked for %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	cmd := command(t, "sh", "-ec", script)
	cmd.Dir = t.TempDir()
	cmd.Env = append(cmd.Env, pathWithTools(t), "HTTPS_PROXY="+proxy.URL, "HTTP_PROXY="+proxy.URL)
	for name, content := range files {
		testkit.WriteFile(t, cmd.Dir, name, content)
	}
	out, err := cmd.CombinedOutput()
	return string(out), err
}
