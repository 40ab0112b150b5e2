package sarif

import (
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/testkit"
	"mcpgate/notary"
	"mcpgate/notary/record"
)

func reportOf(t *testing.T, r notary.Result) run {
	t.Helper()
	repository := t.TempDir()
	testkit.WriteFile(t, repository, ".git", "")
	name := filepath.Join(repository, "out.sarif")
	if err := WriteFile(name, r, filepath.Join(repository, "my app", "package-lock.json"), "1.0.0"); err != nil {
		t.Fatal(err)
	}
	var got log
	if err := json.Unmarshal([]byte(testkit.ReadFile(t, name)), &got); err != nil {
		t.Fatal(err)
	}
	return got.Runs[0]
}

func summary(line int, id string) notary.Result {
	return notary.Result{
		Checked: true, ReasonCode: "ran_read_credentials",
		Findings: &record.Findings{Verdict: record.Rejected, PackageAtFault: id, Packages: []record.Package{
			{Package: id, Line: line, Verdict: record.Rejected, ReasonCode: "ran_read_credentials"},
			{Package: "b@1.0.0", Line: 20, Verdict: record.ManualReview, ReasonCode: "ran_tried_network"},
			{Package: "c@1.0.0", Line: 30, Verdict: record.ManualReview, ReasonCode: "ran_tried_network"},
			{Package: "d@1.0.0", Line: 40, Verdict: record.Approved, ReasonCode: "scan_ok"},
		}},
		Notes: &notary.Notes{PackageReasons: map[string]string{id: "It read [this](https://host.invalid)."}},
	}
}

func TestEachPackageThatIsNotApprovedIsAResult(t *testing.T) {
	got := reportOf(t, summary(10, "a@1.0.0"))
	if len(got.Results) != 3 || len(got.Tool.Driver.Rules) != 2 {
		t.Fatalf("%+v", got)
	}
	first, at := got.Results[0], got.Results[0].Locations[0].Physical
	if first.Level != "error" || first.Message.Text != `a@1.0.0: It read \[this\](https://host.invalid).` || at.Region.StartLine != 10 || at.Artifact.URI != "my%20app/package-lock.json" {
		t.Errorf("%+v", first)
	}
	moved, upgraded := reportOf(t, summary(11, "a@1.0.0")).Results[0], reportOf(t, summary(10, "a@1.0.1")).Results[0]
	if moved.Fingerprints != first.Fingerprints || upgraded.Fingerprints == first.Fingerprints || got.Results[1].Fingerprints == got.Results[2].Fingerprints {
		t.Error("a fingerprint must follow the package's version, and not its line")
	}
}

func TestAFailureOfTheWholeIsNotAnEmptyReport(t *testing.T) {
	for _, r := range []notary.Result{
		{ReasonCode: "fetch_failed", Reason: "the registry is down"},
		{Checked: true, ReasonCode: "trace_unavailable", Findings: &record.Findings{Verdict: record.ManualReview}, Notes: &notary.Notes{VerdictReason: "No sandbox."}},
	} {
		if got := reportOf(t, r); len(got.Results) != 1 || got.Results[0].Locations[0].Physical.Region.StartLine != 1 {
			t.Errorf("%+v", got)
		}
	}
}
