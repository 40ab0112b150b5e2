// Package sarif reports a project's check in SARIF 2.1.0, with the properties that GitHub's code scanning needs.
package sarif

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/notary"
	"mcpgate/notary/record"
)

type log struct {
	Schema  string `json:"$schema"`
	Version string `json:"version"`
	Runs    []run  `json:"runs"`
}

type run struct {
	Tool struct {
		Driver driver `json:"driver"`
	} `json:"tool"`
	Results []result `json:"results"`
}

type driver struct {
	Name    string `json:"name"`
	Version string `json:"version,omitzero"`
	Rules   []rule `json:"rules"`
}

type rule struct {
	ID         string `json:"id"`
	Short      text   `json:"shortDescription"`
	Full       text   `json:"fullDescription"`
	Help       text   `json:"help"`
	Properties struct {
		Tags     []string `json:"tags"`
		Severity string   `json:"security-severity"`
	} `json:"properties"`
}

type text struct {
	Text string `json:"text"`
}

type result struct {
	RuleID       string     `json:"ruleId"`
	Level        string     `json:"level"`
	Message      text       `json:"message"`
	Locations    []location `json:"locations"`
	Fingerprints struct {
		Primary string `json:"primaryLocationLineHash"` // the only one that GitHub reads
	} `json:"partialFingerprints"`
}

type location struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

// A class is how a verdict is reported.
type class struct{ level, severity, title, meaning, help string }

var classes = map[record.Verdict]class{
	record.Rejected: {
		"error", "9.0", "A dependency is rejected", "In the sandbox, it did what harmless packages do not.",
		"Do not install it. If it was installed, change the credentials that it could read.",
	},
	record.NotChecked: {
		"error", "7.0", "A dependency was not checked", "The bytes that the lock file pins could not be had from the registry.",
		"Compare its entry in the lock file with the registry's, and check again.",
	},
	record.ManualReview: {
		"warning", "4.0", "A dependency needs review", "The notary could not tell whether it is harmless.",
		"Read the reason, and dismiss the alert if the package has cause to do this. Another version raises a new alert.",
	},
}

// WriteFile saves a result for each package that is not approved, at its line of lockFile.
func WriteFile(name string, r notary.Result, lockFile, version string) error {
	var report run
	report.Tool.Driver = driver{Name: "mcpgate-notary", Version: version}
	uri := repositoryURI(lockFile)
	if !r.Checked {
		report.add(uri, record.Package{Verdict: record.NotChecked, ReasonCode: r.ReasonCode}, r.Reason)
	} else {
		for _, p := range r.Packages {
			report.add(uri, p, p.Package+": "+r.PackageReasons[p.Package])
		}
		// The verdict may be due to the installation as a whole.
		if _, listed := r.PackageReasons[r.PackageAtFault]; !listed {
			report.add(uri, record.Package{Package: r.PackageAtFault, Verdict: r.Verdict, ReasonCode: r.ReasonCode}, r.VerdictReason)
		}
	}
	whole := log{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []run{report}}
	data, err := json.Marshal(whole, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	if err := os.WriteFile(name, append(data, '\n'), 0o644); err != nil {
		return fmt.Errorf("%w\nGive --sarif a file in a writable folder", err)
	}
	return nil
}

// noLinks keeps text that a package chose from becoming a link or a placeholder in a message.
var noLinks = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

func (r *run) add(uri string, p record.Package, reason string) {
	class, reported := classes[p.Verdict]
	if !reported {
		return
	}
	// One code can come with two verdicts, and GitHub takes the severity from the rule.
	id := string(p.Verdict) + "/" + p.ReasonCode
	if rules := &r.Tool.Driver.Rules; !slices.ContainsFunc(*rules, func(known rule) bool { return known.ID == id }) {
		added := rule{ID: id, Short: text{class.title + ": " + strings.ReplaceAll(p.ReasonCode, "_", " ")}, Full: text{class.meaning}, Help: text{class.help}}
		added.Properties.Tags, added.Properties.Severity = []string{"security", "supply-chain"}, class.severity
		*rules = append(*rules, added)
	}
	var at location
	at.Physical.Artifact.URI, at.Physical.Region.StartLine = uri, cmp.Or(p.Line, 1)
	found := result{RuleID: id, Level: class.level, Message: text{noLinks.Replace(reason)}, Locations: []location{at}}
	// It leaves out the line, so that an alert stays the same when other entries come and go.
	sum := sha256.Sum256([]byte(id + " " + p.Package + " " + p.ContentSHA256))
	found.Fingerprints.Primary = fmt.Sprintf("%x:1", sum[:8])
	r.Results = append(r.Results, found)
}

// repositoryURI returns a file's path from the root of its git repository or, outside one, as it was given.
func repositoryURI(file string) string {
	name := filepath.Clean(file)
	absolute, _ := filepath.Abs(file)
	for dir := filepath.Dir(absolute); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			name, _ = filepath.Rel(dir, absolute)
			break
		}
	}
	u := url.URL{Path: filepath.ToSlash(name)}
	if filepath.IsAbs(name) {
		u.Scheme = "file"
	}
	return u.String()
}
