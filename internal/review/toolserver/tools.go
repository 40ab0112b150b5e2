package toolserver

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/review"
)

const maxAliasText = 1024

// A tool is the code behind an entry of tools.yaml.
type tool struct {
	name     string
	maxBytes int
	// decide completes a report whose facts have passed the input schema.
	decide func(*report) error
}

var tools = []tool{
	{"assess_service_grant", 4096, withFacts(assessGrant)},
	{"assess_service_grant_change", 1 << 20, withFacts(assessGrantChange)},
	{"gooo_compare_alias_origin", 1 << 20, withFacts(compareAlias)},
	{"gooo_compare_saved_tool_definitions", 1 << 20, withFacts(compareDefinitions)},
}

func withFacts[Facts any](decide func(Facts, *report) error) func(*report) error {
	return func(r *report) error {
		var facts Facts
		if err := json.Unmarshal(r.Facts, &facts); err != nil {
			return err
		}
		return decide(facts, r)
	}
}

type grantFacts struct {
	review.GrantChange
	Type string `json:"required_type"`
	Name string `json:"required_name"`
}

func assessGrant(f grantFacts, r *report) error {
	r.Decision = f.Assess(review.Request{Type: f.Type, Name: f.Name})
	return nil
}

type grantListFacts struct {
	review.GrantChange
	Required []review.Request `json:"required_requests"`
}

func assessGrantChange(f grantListFacts, r *report) error {
	r.Decision = f.AssessAll(f.Required)
	return nil
}

type aliasFacts struct {
	Target string         `json:"target_alias"`
	Before []review.Alias `json:"before"`
	After  []review.Alias `json:"after"`
}

func compareAlias(f aliasFacts, r *report) error {
	longest := len(f.Target)
	for _, row := range slices.Concat(f.Before, f.After) {
		longest = max(longest, len(row.Server), len(row.Original), len(row.Exposed))
	}
	if longest > maxAliasText {
		return fmt.Errorf("a text is %d bytes long, and the limit is %d", longest, maxAliasText)
	}
	facts, err := json.Marshal(f)
	r.Decision = review.CompareAlias(f.Target, review.NewAliases(f.Before), review.NewAliases(f.After))
	r.FactsDigest, r.InputDigest = digest(facts), digest(r.Facts)
	return err
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

type savedPages struct {
	Pages []review.Page `json:"pages"`
}

type definitionFacts struct {
	Target string     `json:"target_name"`
	Before savedPages `json:"before"`
	After  savedPages `json:"after"`
}

func compareDefinitions(f definitionFacts, r *report) error {
	r.Decision = review.CompareDefinition(f.Target, review.ReadPages(f.Before.Pages), review.ReadPages(f.After.Pages))
	return nil
}
