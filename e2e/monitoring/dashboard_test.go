//go:build outside

package monitoring

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/testkit"
)

type dashboard struct {
	Templating struct {
		List []variable `json:"list"`
	} `json:"templating"`
	Panels []panel `json:"panels"`
}

type variable struct {
	Type     string `json:"type"`
	Name     string `json:"name"`
	Query    string `json:"query"`
	AllValue string `json:"allValue"`
}

type panel struct {
	Type       string `json:"type"`
	Title      string `json:"title"`
	Datasource struct {
		UID string `json:"uid"`
	} `json:"datasource"`
	Targets []struct {
		Expr   string `json:"expr"`
		Legend string `json:"legendFormat"`
	} `json:"targets"`
	// Panels are those of a row that is collapsed.
	Panels []panel `json:"panels"`
}

var (
	labelValues = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	legendLabel = regexp.MustCompile(`\{\{(\w+)\}\}`)
)

func checkDashboard(t *testing.T, prom prometheus) {
	var d dashboard
	if err := json.Unmarshal([]byte(testkit.ReadFile(t, dashboardFile)), &d); err != nil || len(d.Panels) == 0 {
		t.Fatalf("%s has no panels: %v", dashboardFile, err)
	}
	for name, choices := range map[string]map[string]string{
		"as it opens":          {},
		"a bare scrape config": {"job": "mcpgate"},
		"Kubernetes":           {"namespace": "gateways", "job": "gateways/mcpgate", "endpoint": "(kenwea|corp)"},
	} {
		t.Run(name, func(t *testing.T) {
			checkPanels(t, prom, d.Panels, choose(t, prom, d.Templating.List, choices))
		})
	}
}

// choose sets each variable as a viewer would: to some of the values on offer, or else to All.
func choose(t *testing.T, prom prometheus, variables []variable, choices map[string]string) *strings.Replacer {
	settings := []string{"$__rate_interval", "5m"}
	for _, v := range variables {
		if v.Type == "datasource" {
			continue
		}
		query := labelValues.FindStringSubmatch(strings.NewReplacer(settings...).Replace(v.Query))
		if query == nil {
			t.Fatalf("$%s: cannot run %s", v.Name, v.Query)
		}
		choice, chosen := choices[v.Name]
		offered := func(s series) bool {
			return s[query[2]] != "" && (!chosen || regexp.MustCompile("^"+choice+"$").MatchString(s[query[2]]))
		}
		if !slices.ContainsFunc(prom.query(t, query[1]), offered) {
			t.Errorf("$%s offers nothing, or not %q: %s", v.Name, choice, query[0])
		}
		if !chosen {
			choice = v.AllValue
		}
		settings = append(settings, "$"+v.Name, choice)
	}
	return strings.NewReplacer(settings...)
}

func checkPanels(t *testing.T, prom prometheus, panels []panel, variables *strings.Replacer) {
	for _, p := range panels {
		checkPanels(t, prom, p.Panels, variables)
		if p.Type != "row" && (len(p.Targets) == 0 || p.Datasource.UID != "${datasource}") {
			t.Errorf("%s needs a query, and the data source variable", p.Title)
		}
		for _, target := range p.Targets {
			expr := variables.Replace(target.Expr)
			prom.checkSelectors(t, p.Title, expr)
			found := prom.query(t, expr)
			if len(found) == 0 || strings.Contains(expr, "vector(") {
				t.Errorf("%s returns nothing, or could not: %s", p.Title, expr)
			}
			for _, label := range legendLabel.FindAllStringSubmatch(target.Legend, -1) {
				if slices.ContainsFunc(found, func(s series) bool { return s[label[1]] == "" }) {
					t.Errorf("%s: a series has no %s for the legend: %v", p.Title, label[1], found)
				}
			}
		}
	}
}
