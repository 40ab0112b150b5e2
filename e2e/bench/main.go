// Command bench measures what mcpgate's gates cost, beside three other ways to
// serve the same tools. docs/performance.md has the method and the results.
//
// The upstream and two of the contestants are this program again, run with a role.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

type settings struct {
	mcpgate, envoy, profiles string
	contestants, workloads   []string
	connections              []int
	rounds                   int
	duration                 time.Duration
}

func main() {
	var s settings
	pflag.StringVar(&s.mcpgate, "mcpgate", "bin/mcpgate", "the `binary` to measure")
	pflag.StringVar(&s.envoy, "envoy", ".tools/envoy", "Envoy's `binary`")
	pflag.StringSliceVar(&s.contestants, "contestants", names(contestants), "whom to measure")
	pflag.StringSliceVar(&s.workloads, "workloads", names(workloads), "what to send")
	pflag.IntSliceVar(&s.connections, "connections", []int{1, 32, 200}, "numbers of connections")
	pflag.IntVar(&s.rounds, "rounds", 9, "turns for each contestant; a slow load may get as few as three")
	pflag.DurationVar(&s.duration, "duration", time.Second, "least length of a turn, in whole seconds")
	pflag.StringVar(&s.profiles, "profiles", "", "`folder` for a CPU profile of mcpgate under each load, from an extra turn")
	role, upstream := pflag.String("role", "", ""), pflag.String("upstream", "", "")
	_, _ = pflag.CommandLine.MarkHidden("role"), pflag.CommandLine.MarkHidden("upstream")
	pflag.Parse()

	var err error
	if *role == "" {
		err = s.run()
	} else {
		err = play(*role, *upstream)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// play serves a role on the listener that the driver hands down.
func play(role, upstream string) error {
	l, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	return map[string]func(net.Listener, string) error{"upstream": serveUpstream, "floor": serveFloor, "sdk": serveSDK}[role](l, upstream)
}

func (s settings) run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	field, fieldErr := pick(contestants, s.contestants)
	loads, loadErr := pick(workloads, s.workloads)
	if err := errors.Join(fieldErr, loadErr); err != nil {
		return err
	}
	if s.rounds < 1 || s.duration < time.Second {
		return errors.New("give at least one round of one second")
	}
	printHeading()
	all := results{}
	for _, w := range loads {
		for _, connections := range s.connections {
			if err := s.heat(ctx, field, w, connections, all); err != nil {
				return fmt.Errorf("%s at %d connections: %w", w, connections, err)
			}
		}
	}
	all.printTargets()
	return nil
}

// heat measures one load on fresh processes, so that no peak of memory is left
// from another. Turns are short, so that a slow spell of the host falls on all contestants.
func (s settings) heat(ctx context.Context, field []contestant, w workload, connections int, all results) error {
	a, err := newArena(ctx, s)
	if err != nil {
		return err
	}
	defer a.close()
	entrants := make([]*entrant, len(field))
	for i, c := range field {
		if entrants[i], err = a.enter(c, w); err != nil {
			return fmt.Errorf("%s: %w", c, err)
		}
	}
	turns := make([][]sample, len(field))
	for round, began := 0, time.Now(); round < s.rounds && (round < 3 || time.Since(began) < s.duration*time.Duration(5*s.rounds)); round++ {
		for n := range field {
			i := (n + round) % len(field)
			turn, err := a.turn(entrants[i], w, connections)
			if err != nil {
				return fmt.Errorf("%s: %w", field[i], err)
			}
			turns[i] = append(turns[i], turn)
		}
	}
	for i, e := range entrants {
		all.add(cell{w.name, connections, e.name}, turns[i])
		if s.profiles != "" && e.ops != "" {
			err = a.profile(e, w, connections)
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
