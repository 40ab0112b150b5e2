package gate

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/catalog"
)

// overrideStatus counts, when it is scraped, what the config's checks could not know of MCP servers.
type overrideStatus struct{ gate *Gate }

var overridesUnmatched = prometheus.NewDesc("mcpgate_overrides_unmatched",
	"Overrides, or patterns in them, that match none of the tools which the sources list.", []string{"endpoint"}, nil)

func (overrideStatus) Describe(out chan<- *prometheus.Desc) { out <- overridesUnmatched }

func (s overrideStatus) Collect(out chan<- prometheus.Metric) {
	for _, e := range *s.gate.endpoints.Load() {
		out <- prometheus.MustNewConstMetric(overridesUnmatched, prometheus.GaugeValue, float64(s.gate.reportOverrides(e)), e.Name)
	}
}

// ReportOverrides logs the overrides that do not suit the lists which are known by now.
func (g *Gate) ReportOverrides() {
	for _, e := range *g.endpoints.Load() {
		g.reportOverrides(e)
	}
}

// reportOverrides logs each override that matches nothing or withholds a tool, once under one config.
// It goes by the gateway's own lists, and returns the number that match nothing.
func (g *Gate) reportOverrides(e *Endpoint) (unmatched int) {
	if e.Overrides == nil || len(e.servers) == 0 {
		return 0
	}
	isNew := func(key any) bool {
		_, logged := e.loggedOverrides.LoadOrStore(key, true)
		return !logged
	}
	var all listings
	for _, m := range e.Sources {
		l := ownTools(m)
		all = append(all, l)
		if flaws := slices.DeleteFunc(l.withheld(), func(f catalog.Flaw) bool { return !f.ByOverride }); len(flaws) > 0 && isNew(flaws[0]) {
			g.options.Log.Error("an override cannot be applied, so the tool is withheld; correct the override, or narrow its match",
				"endpoint", e.Name, "source", m.Name, "tool", flaws[0].Tool, "problem", flaws[0].Problem, "count", len(flaws))
		}
	}
	for _, entry := range e.Overrides.Entries {
		for _, s := range entry.Selectors() {
			if slices.ContainsFunc(all, func(l listing) bool { return l.mayMatch(s) }) {
				continue
			}
			unmatched++
			if isNew(s) {
				g.options.Log.Warn("an override matches no tool; correct it if the server has renamed one, or remove it",
					"endpoint", e.Name, "override", entry.Position(), "match", s.Matcher().String())
			}
		}
	}
	return unmatched
}

// mayMatch gives a selector the benefit of the doubt if the list is missing, or
// is not all that can be called. One that covers the source may be meant for its resources.
func (l listing) mayMatch(s catalog.Selector) bool {
	if l.Contents != nil && (l.Tools.Matched(s) || l.Unpinned.Tools != nil && l.Unpinned.Tools.Matched(s)) {
		return true
	}
	m, from := s.Matcher(), l.mount.origin
	return m.CoversItems(from) || m.MayMatch(from) && (l.Contents == nil || l.Unlisted != nil)
}
