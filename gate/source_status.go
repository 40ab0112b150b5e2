package gate

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/catalog"
)

// sourceStatus reports on each source when it is scraped, from the gateway's own lists.
type sourceStatus struct{ gate *Gate }

var (
	sourceLabels = []string{"endpoint", "source"}

	sourceUp       = prometheus.NewDesc("mcpgate_source_up", "1 if an MCP server answered its last check, and 0 if not.", sourceLabels, nil)
	sourceTools    = prometheus.NewDesc("mcpgate_source_tools", "Tools that a source serves. A caller's private list may differ.", sourceLabels, nil)
	sourceWithheld = prometheus.NewDesc("mcpgate_source_tools_withheld", "Tools that a source lists and the gateway does not serve.", append(sourceLabels, "reason"), nil)
)

func (sourceStatus) Describe(out chan<- *prometheus.Desc) {
	out <- sourceUp
	out <- sourceTools
	out <- sourceWithheld
}

func (s sourceStatus) Collect(out chan<- prometheus.Metric) {
	for _, e := range *s.gate.endpoints.Load() {
		var all listings
		for _, m := range e.mounts {
			all = append(all, ownTools(m))
		}
		collisions := all.toolCollisions()
		s.gate.logCollisions(e, collisions)
		for _, l := range all {
			if l.mount != e.searchMount {
				collectSource(out, e, l, collisions)
			}
		}
	}
}

func collectSource(out chan<- prometheus.Metric, e *Endpoint, l listing, collisions []collision) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), append([]string{e.Name, l.mount.Name}, labels...)...)
	}
	tools, lost := 0, 0
	if l.Contents != nil {
		tools = len(l.Tools.Tools)
	}
	for _, c := range collisions {
		if c.loser == l.mount {
			lost++
		}
	}
	gauge(sourceTools, tools-lost)

	server, isServer := l.mount.Source.(Server)
	if !isServer {
		return
	}
	invalid := len(slices.DeleteFunc(l.withheld(), func(f catalog.Flaw) bool { return f.ByOverride }))
	gauge(sourceWithheld, invalid, "invalid")
	gauge(sourceWithheld, len(l.withheld())-invalid, "override")
	gauge(sourceWithheld, lost, "collision")
	gauge(sourceWithheld, l.countUnpinned(), "unpinned")
	if server.Health() == nil {
		gauge(sourceUp, 1)
	} else {
		gauge(sourceUp, 0)
	}
}

// logCollisions logs once for each pair of sources under one config, since a caller may choose the names in its own list.
func (g *Gate) logCollisions(e *Endpoint, collisions []collision) {
	for _, c := range collisions {
		if _, logged := e.loggedCollisions.LoadOrStore([2]*Mount{c.loser, c.winner}, true); !logged {
			g.options.Log.Error("two sources list the same name, so one is withheld; give a source another prefix",
				"endpoint", e.Name, "name", c.name, "source", c.loser.Name, "keptBy", c.winner.Name)
		}
	}
}
