package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/wait"
)

// A scenario measures the host in one way, on fresh processes, and prints its rows.
type scenario struct {
	name string
	run  func(context.Context, *testbed) error
}

func (s scenario) String() string { return s.name }

var scenarios = []scenario{
	{"host-echo", measureEcho},
	{"host-warm", measureWarmCalls},
	{"host-publish", measurePublishing},
	{"host-burst", measureBursts},
	{"host-idle", measureIdleTenants},
	{"host-list", measureLists},
	{"host-neighbours", measureNeighbours},
}

// These three tools all return their argument.
const (
	echoSpec   = `{"schema":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}}`
	pythonSpec = `{"source":"def main(args):\n    return {'text': args['text']}"}`
	jsSpec     = `{"source":"function main(args) { return {text: args.text} }"}`

	echoMarker = "-echoed"
	fewTenants = 10
)

var hostedEcho = workload{name: "host-echo", body: call("CALLER.echo", `{"text":"NONCE`+echoMarker+`"}`)}

func (s settings) runScenarios(ctx context.Context, chosen []scenario) error {
	if len(chosen) > 0 {
		fmt.Println("\n| The host | Wanted | Measured | |\n|---|--:|--:|---|")
	}
	for _, scenario := range chosen {
		b := &testbed{settings: s}
		err := b.startBackends(ctx)
		if err == nil {
			err = scenario.run(ctx, b)
		}
		b.close()
		if err != nil {
			return fmt.Errorf("%s: %w", scenario, err)
		}
	}
	return nil
}

// A trial gives one value each time that it runs.
type trial func() (float64, error)

// alternate runs the trials in turn, so that a slow period affects them all, and returns the
// median of each. A first round warms them up.
func alternate(rounds int, trials ...trial) (medians []float64, _ error) {
	values := make([][]float64, len(trials))
	for round := range rounds + 1 {
		for n := range trials {
			i := (n + round) % len(trials)
			value, err := trials[i]()
			if err != nil {
				return nil, err
			}
			values[i] = append(values[i], value)
		}
	}
	for _, of := range values {
		medians = append(medians, median(of[1:]))
	}
	return medians, nil
}

func (t tenant) calling(ctx context.Context, tool string) trial {
	return func() (float64, error) { return t.echo(ctx, tool) }
}

func measureEcho(ctx context.Context, b *testbed) error {
	keyless := workloads[slices.Index(names(workloads), "keyless")]
	gateway, gatewayErr := b.startInstance(ctx, variant{name: "mcpgate", start: serving(startProcessor, builtinEndpoints)}, keyless)
	host, _, err := b.newHost(ctx, "host", fewTenants)
	if err := errors.Join(gatewayErr, err); err != nil {
		return err
	}
	loading := func(in *instance, w workload) trial {
		return func() (float64, error) {
			run, err := b.measure(ctx, in, w, 32)
			return run.perSecond, err
		}
	}
	perSecond, err := alternate(b.rounds, loading(host, hostedEcho), loading(gateway, keyless))
	if err != nil {
		return err
	}
	printFigure("Calls a second: hosted echo; keyless write", "%.0f; %.0f", perSecond[0], perSecond[1])
	printTarget("Hosted echo, to the keyless write", true, 0.5, perSecond[0]/perSecond[1])
	return nil
}

func measureWarmCalls(ctx context.Context, b *testbed) error {
	_, tenants, err := b.newHost(ctx, "host", 1)
	if err != nil {
		return err
	}
	t := tenants[0]
	if err := errors.Join(t.publish(ctx, "python", "python", pythonSpec), t.publish(ctx, "js", "js", jsSpec)); err != nil {
		return err
	}
	p50, err := alternate(50*b.rounds, t.calling(ctx, "echo"), t.calling(ctx, "python"), t.calling(ctx, "js"))
	if err != nil {
		return err
	}
	printFigure("p50 of a lone call, ms: echo; python; js", "%.2f; %.2f; %.2f", p50[0], p50[1], p50[2])
	printTarget("Warm python over echo, ms", false, 2, p50[1]-p50[0])
	printTarget("Warm js over echo, ms", false, 2, p50[2]-p50[0])
	return nil
}

func measurePublishing(ctx context.Context, b *testbed) error {
	_, tenants, err := b.newHost(ctx, "host", 20)
	if err != nil {
		return err
	}
	// The runner tests its sandbox as it starts, which no later tenant waits for.
	if err := tenants[0].publish(ctx, "first", "python", pythonSpec); err != nil {
		return err
	}
	var took []float64
	for _, t := range tenants {
		start := time.Now()
		if err := t.publish(ctx, "python", "python", pythonSpec); err != nil {
			return err
		}
		if _, err := t.echo(ctx, "python"); err != nil {
			return err
		}
		took = append(took, millisecondsSince(start))
	}
	printTarget("Publish to first result, python, ms: median of 20", false, 150, median(took))
	printTarget("Publish to first result, python, ms: worst of 20", false, 150, slices.Max(took))
	return nil
}

func measureBursts(ctx context.Context, b *testbed) error {
	in, tenants, err := b.newHost(ctx, "host", 1)
	if err != nil {
		return err
	}
	p95, err := alternate(b.rounds, func() (float64, error) {
		took, errs, start := make([]float64, 200), make([]error, 200), make(chan struct{})
		var calls sync.WaitGroup
		for i := range took {
			calls.Go(func() {
				<-start
				took[i], errs[i] = tenants[0].echo(ctx, "echo")
			})
		}
		close(start)
		calls.Wait()
		if failed := slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(failed) > 0 {
			return 0, fmt.Errorf("%d of %d calls failed: %w", len(failed), len(took), failed[0])
		}
		return percentile(took, 95), nil
	})
	used, usageErr := usage([]int{in.envoy, in.server})
	_, runnerMiB, runnerErr := familyUsage(in.runner)
	if err := errors.Join(err, usageErr, runnerErr); err != nil {
		return err
	}
	printFigure("200 echo calls at once: errors", "0 of %d", 200*(b.rounds+1))
	printTarget("200 echo calls at once: p95, ms", false, 50, p95[0])
	printFigure("200 echo calls at once, MiB: Envoy; processor; runner and workers", "%.0f; %.0f; %.0f", used[0].peakMiB, used[1].peakMiB, runnerMiB)
	return nil
}

func measureIdleTenants(ctx context.Context, b *testbed) error {
	quiet, few, quietErr := b.newHost(ctx, "quiet", fewTenants)
	crowded, many, err := b.newHost(ctx, "crowded", max(b.idleTenants, 1))
	if err := errors.Join(quietErr, err); err != nil {
		return err
	}
	p50, err := alternate(50*b.rounds, few[0].calling(ctx, "echo"), many[0].calling(ctx, "echo"))
	if err := errors.Join(err, awaitIdle(ctx, []int{quiet.server, crowded.server})); err != nil {
		return err
	}
	window := time.Duration(b.rounds) * b.duration
	var percent [2]float64
	var errs [2]error
	var both sync.WaitGroup
	for i, in := range []*instance{quiet, crowded} {
		both.Go(func() {
			before, _, beforeErr := familyUsage(in.server, in.runner)
			sleepErr := wait.Sleep(ctx, window)
			after, _, err := familyUsage(in.server, in.runner)
			percent[i], errs[i] = 100*(after-before)/window.Seconds(), errors.Join(beforeErr, sleepErr, err)
		})
	}
	both.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	sizes := fmt.Sprintf("%d tenants; %d", len(few), len(many))
	printFigure("Idle CPU, % of a core: "+sizes, "%.1f; %.1f", percent[0], percent[1])
	printFigure("p50 of an echo, ms: "+sizes, "%.2f; %.2f", p50[0], p50[1])
	return nil
}

func measureLists(ctx context.Context, b *testbed) error {
	in, tenants, err := b.newHost(ctx, "host", 1)
	if err != nil {
		return err
	}
	for i, t := range []tenant{{client: rig.NewClient(in.url)}, tenants[0]} {
		reply, err := t.send(ctx, rig.Message("tools/list", `{}`), "")
		if err != nil {
			return err
		}
		if !strings.Contains(reply.Body, `"host.tool.publish"`) {
			return fmt.Errorf("a wrong list: %v", reply)
		}
		printTarget("The list, KB: "+[]string{"with no key", "of a tenant"}[i], false, 40, float64(len(reply.Body))/1000)
	}
	return nil
}
