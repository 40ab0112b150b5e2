// Command bench measures what mcpgate's checks cost, beside three other ways to
// serve the same tools, and what an MCP source costs beside a REST API. It also
// measures the host.
// docs/performance.md has the method and the results.
//
// The upstream and two of the variants are this program again, run with a role.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

type settings struct {
	mcpgate, envoy, profiles string
	variants, workloads      []string
	baselines                []string
	connections              []int
	embedded                 bool
	rounds, idleTenants      int
	duration                 time.Duration
}

func main() {
	var s settings
	pflag.StringVar(&s.mcpgate, "mcpgate", "bin/mcpgate", "the `binary` to measure")
	pflag.StringVar(&s.envoy, "envoy", ".tools/envoy", "Envoy's `binary`")
	pflag.StringSliceVar(&s.variants, "contestants", names(variants), "which variants to measure")
	pflag.StringSliceVar(&s.baselines, "baselines", nil, "`binaries` of other builds of mcpgate, to measure beside this one")
	pflag.StringSliceVar(&s.workloads, "workloads", append(names(workloads), names(scenarios)...), "what to send; host stands for all of the host's")
	pflag.IntSliceVar(&s.connections, "connections", []int{1, 32, 200}, "numbers of connections")
	pflag.IntVar(&s.rounds, "rounds", 9, "runs for each variant; a slow load may get as few as three")
	pflag.DurationVar(&s.duration, "duration", time.Second, "least length of a run, in whole seconds")
	pflag.StringVar(&s.profiles, "profiles", "", "`folder` for a CPU profile of mcpgate under each load, from an extra run")
	pflag.BoolVar(&s.embedded, "embedded", false, "give mcpgate its embedded store, in place of Redis")
	pflag.IntVar(&s.idleTenants, "idle-tenants", 10_000, "tenants of the crowded host in host-idle")
	role, upstream := pflag.String("role", "", ""), pflag.String("upstream", "", "")
	_, _ = pflag.CommandLine.MarkHidden("role"), pflag.CommandLine.MarkHidden("upstream")
	pflag.Parse()

	var err error
	if *role == "" {
		err = s.run()
	} else {
		err = serveRole(*role, *upstream)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// serveRole serves a role on the listener that the parent process passed in.
func serveRole(role, upstream string) error {
	l, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	return map[string]func(net.Listener, string) error{"upstream": serveUpstream, "floor": serveMinimal, "sdk": serveSDK}[role](l, upstream)
}

func (s settings) run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	chosen, variantErr := pick(variants, s.variants)
	for _, binary := range s.baselines {
		chosen = append(chosen, baseline(binary))
	}
	var ofGateway, ofHost []string
	for _, name := range s.workloads {
		switch {
		case name == "host":
			ofHost = append(ofHost, names(scenarios)...)
		case strings.HasPrefix(name, "host"):
			ofHost = append(ofHost, name)
		default:
			ofGateway = append(ofGateway, name)
		}
	}
	loads, loadErr := pick(workloads, ofGateway)
	hosted, hostErr := pick(scenarios, ofHost)
	if err := errors.Join(variantErr, loadErr, hostErr); err != nil {
		return err
	}
	if s.rounds < 1 || s.duration < time.Second {
		return errors.New("give at least one round of one second")
	}
	began := time.Now()
	before, beforeErr := stolenSeconds()
	if err := s.runWorkloads(ctx, chosen, loads); err != nil {
		return err
	}
	if err := s.runScenarios(ctx, hosted); err != nil {
		return err
	}
	after, err := stolenSeconds()
	fmt.Printf("\nSteal time: %.1f%% of the cores.\n", 100*(after-before)/time.Since(began).Seconds()/float64(runtime.NumCPU()))
	return errors.Join(beforeErr, err)
}

func (s settings) runWorkloads(ctx context.Context, chosen []variant, loads []workload) error {
	if len(loads) == 0 {
		return nil
	}
	printHeading()
	all := results{}
	for _, w := range loads {
		for _, connections := range s.connections {
			if w.name == "known" && connections > 1 { // so few callers would be over their rate
				continue
			}
			if err := s.compare(ctx, chosen, w, connections, all); err != nil {
				return fmt.Errorf("%s at %d connections: %w", w, connections, err)
			}
		}
	}
	all.printTargets(s.baselines)
	return nil
}

// compare measures every variant under one load. It uses fresh processes, so that
// no memory peak is left from another load. The variants alternate in short runs,
// so that a slow period of the host affects them all.
func (s settings) compare(ctx context.Context, chosen []variant, w workload, connections int, all results) error {
	b := &testbed{settings: s}
	defer b.close()
	if err := b.startBackends(ctx); err != nil {
		return err
	}
	var instances []*instance
	for _, v := range chosen {
		if !strings.Contains(w.body, v.only) {
			continue
		}
		in, err := b.startInstance(ctx, v, w)
		if err != nil {
			return fmt.Errorf("%s: %w", v, err)
		}
		instances = append(instances, in)
	}

	runs := make([][]sample, len(instances))
	deadline := time.Now().Add(s.duration * time.Duration(2*len(instances)*s.rounds))
	for round := range s.rounds {
		if round >= 3 && time.Now().After(deadline) {
			break
		}
		for n := range instances {
			i := (n + round) % len(instances)
			run, err := b.measure(ctx, instances[i], w, connections)
			if err != nil {
				return fmt.Errorf("%s: %w", instances[i], err)
			}
			runs[i] = append(runs[i], run)
		}
	}
	var err error
	for i, in := range instances {
		all.add(cell{w.name, connections, in.name}, runs[i])
		if s.profiles != "" && in.ops != "" {
			err = b.profile(ctx, in, w, connections)
		}
	}
	return err
}

func names[T fmt.Stringer](all []T) (list []string) {
	for _, one := range all {
		list = append(list, one.String())
	}
	return list
}

func pick[T fmt.Stringer](all []T, wanted []string) (picked []T, _ error) {
	for _, name := range wanted {
		i := slices.Index(names(all), name)
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %v", name, names(all))
		}
		picked = append(picked, all[i])
	}
	return picked, nil
}
