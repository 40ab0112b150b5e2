package main

import (
	"fmt"
	"slices"
)

type cell struct {
	workload    string
	connections int
	variant     string
}

// results holds each cell's runs.
type results map[cell][]sample

type metric func(sample) float64

func throughput(s sample) float64 { return s.perSecond }
func p50(s sample) float64        { return s.p50 }
func p99(s sample) float64        { return s.p99 }
func allCPU(s sample) float64     { return s.allCPU }

func each(runs []sample, of metric) (values []float64) {
	for _, run := range runs {
		values = append(values, of(run))
	}
	return values
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func percentile(values []float64, percent int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}

func printHeading() {
	fmt.Println("| Workload | Connections | Variant | Calls/s | p50 ms | p95 ms | p99 ms | CPU µs: all | Envoy | server | Redis | Peak MiB: Envoy | server | its own |")
	fmt.Println("|---|--:|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
}

func (r results) add(c cell, runs []sample) {
	r[c] = runs
	mid, last := func(of metric) float64 { return median(each(runs, of)) }, runs[len(runs)-1]
	fmt.Printf("| %s | %d | %s | %.0f | %.2f | %.2f | %.2f | %.0f | %.0f | %.0f | %.0f | %.0f | %.0f | %.0f |\n", c.workload, c.connections, c.variant,
		mid(throughput), mid(p50), mid(func(s sample) float64 { return s.p95 }), mid(p99), mid(allCPU),
		mid(func(s sample) float64 { return s.envoyCPU }), mid(func(s sample) float64 { return s.serverCPU }), mid(func(s sample) float64 { return s.redisCPU }),
		last.envoyMiB, last.serverMiB, slices.Max(each(runs, func(s sample) float64 { return s.ownMiB })))
}

// A target bounds one of mcpgate's figures, as a ratio to another cell's.
type target struct {
	what    string
	of      metric
	cell    cell
	against cell
	atLeast bool
	bound   float64
}

func targets() []target {
	var all []target
	// These pairs are the bounds for ext_proc and in process.
	inBothModes := func(what string, of metric, workload string, connections int, against string, atLeast bool, bounds [2]float64) {
		for i, mode := range []string{"mcpgate", "in-process"} {
			ours, theirs := cell{workload, connections, mode}, cell{workload, connections, against}
			if against == "its own" {
				ours.variant, theirs.variant = mode+"-relay", mode
			}
			all = append(all, target{mode + ": " + what, of, ours, theirs, atLeast, bounds[i]})
		}
	}
	inBothModes("reads, to the floor", throughput, "read", 32, "floor", true, [2]float64{0.85, 1.6})
	inBothModes("new writes, to the floor", throughput, "write", 32, "floor", true, [2]float64{0.6, 0.9})
	inBothModes("writes through the relay, to one hop", throughput, "write", 32, "its own", true, [2]float64{0.8, 0.8})
	inBothModes("p50 of a lone read whose caller is known, to the floor", p50, "known", 1, "floor", false, [2]float64{1.15, 0.5})
	inBothModes("p99 of reads at 200 connections, to the floor", p99, "read", 200, "floor", false, [2]float64{1.5, 1.5})

	ours := func(workload string) cell { return cell{workload, 32, "mcpgate"} }
	return append(all,
		target{"in-process: reads, to the SDK server", throughput, cell{"read", 32, "in-process"}, cell{"read", 32, "sdk"}, true, 1.5},
		target{"Reads from a stateless MCP server, to REST reads", throughput, cell{"read", 32, "mcp-stateless"}, ours("read"), true, 0.85},
		target{"Lists, to reads", throughput, ours("list"), ours("read"), true, 1},
		target{"Replays, to reads", throughput, ours("replay"), ours("read"), true, 1},
		target{"CPU of a 1 MB response, to 100 KB", allCPU, ours("1MB"), ours("100KB"), false, 12},
	)
}

// comparisons have no bound. They are with the SDK server, and with any other builds.
func comparisons(baselines []string) (all []target) {
	for _, w := range workloads {
		add := func(ours, theirs string) {
			all = append(all, target{what: fmt.Sprintf("%s: %s, to %s", ours, w, theirs), of: throughput, cell: cell{w.name, 32, ours}, against: cell{w.name, 32, theirs}})
		}
		add("mcpgate", "sdk")
		for i, binary := range baselines {
			add("mcpgate", baseline(binary).name)
			if i > 0 {
				add(baseline(binary).name, baseline(baselines[0]).name)
			}
		}
	}
	return all
}

// ratios pairs the runs of each round, which were seconds apart, so that a slow period of the host affects both.
func (r results) ratios(t target) (ratios []float64) {
	ours, theirs := r[t.cell], r[t.against]
	for round := range min(len(ours), len(theirs)) {
		ratios = append(ratios, t.of(ours[round])/t.of(theirs[round]))
	}
	return ratios
}

func (r results) printTargets(baselines []string) {
	fmt.Println("\nA ratio is the median over the rounds, followed by the lowest, the quartiles and the highest.")
	fmt.Println("\n| Target | Wanted | Measured | |\n|---|--:|--:|---|")
	if runs := r[cell{"read", 200, "mcpgate"}]; runs != nil {
		printTarget("The processor's MiB, reads at 200 connections", false, 64, runs[len(runs)-1].serverMiB)
	}
	for _, t := range append(targets(), comparisons(baselines)...) {
		ratios := r.ratios(t)
		if ratios == nil {
			continue
		}
		measured := fmt.Sprintf("%.2f of %d rounds (%.2f, %.2f to %.2f, %.2f)", median(ratios), len(ratios), slices.Min(ratios), percentile(ratios, 25), percentile(ratios, 75), slices.Max(ratios))
		if t.bound == 0 {
			printFigure(t.what, "%s", measured)
		} else {
			printVerdict(t.what, t.atLeast, t.bound, median(ratios), measured)
		}
	}
}

func printTarget(what string, atLeast bool, bound, measured float64) {
	printVerdict(what, atLeast, bound, measured, fmt.Sprintf("%.2f", measured))
}

func printVerdict(what string, atLeast bool, bound, measured float64, shown string) {
	sign, met := "≤", measured <= bound
	if atLeast {
		sign, met = "≥", measured >= bound
	}
	verdict := "missed"
	if met {
		verdict = "met"
	}
	fmt.Printf("| %s | %s %g | %s | %s |\n", what, sign, bound, shown, verdict)
}

// printFigure adds a row with no target to the same table.
func printFigure(what, format string, values ...any) {
	fmt.Printf("| %s | | %s | |\n", what, fmt.Sprintf(format, values...))
}
