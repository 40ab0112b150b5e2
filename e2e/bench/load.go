package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"mcpgate/internal/testkit"
)

//go:embed load.lua
var script []byte

// A sample is what one run measured.
type sample struct {
	calls, perSecond float64
	p50, p95, p99    float64 // milliseconds
	// Microseconds of CPU for each call. All is these, the upstream and wrk.
	envoyCPU, serverCPU, redisCPU, allCPU float64
	envoyMiB, serverMiB                   float64 // resident, at the peak
	ownMiB                                float64 // the server's, less the pages of its binary
}

// load runs wrk. One wrong reply is an error.
func (b *testbed) load(ctx context.Context, in *instance, w workload, connections int, duration time.Duration) (s sample, _ error) {
	file, list := filepath.Join(b.dir, "load.lua"), filepath.Join(b.dir, "callers")
	var lines []byte
	for _, c := range in.callers {
		lines = fmt.Appendln(lines, c.key, c.name)
	}
	if err := errors.Join(os.WriteFile(file, script, 0o600), os.WriteFile(list, lines, 0o600)); err != nil {
		return s, err
	}
	first, active := in.nextCaller, min(callers, w.callersPerSecond()*int(duration.Seconds()))
	in.nextCaller += active
	wrk := exec.CommandContext(ctx, "wrk", "--threads", "1", "--connections", fmt.Sprint(connections), "--duration", fmt.Sprint(int(duration.Seconds())),
		"--timeout", "60", "--script", file, in.url, "--", w.body, w.marker(in.variant), rand.Text(), fmt.Sprint(first), fmt.Sprint(active), list)
	out, err := wrk.CombinedOutput()
	if err != nil {
		return s, fmt.Errorf("%w %s", err, out)
	}
	_, result, _ := strings.Cut(string(out), "\nresult ")
	var microseconds, wrong float64
	if _, err := fmt.Sscan(result, &s.calls, &microseconds, &wrong, &s.p50, &s.p95, &s.p99); err != nil || wrong > 0 {
		return s, fmt.Errorf("%.0f of %.0f calls failed:\n%s", wrong, s.calls, out)
	}
	s.perSecond, s.p50, s.p95, s.p99 = s.calls/microseconds*1e6, s.p50/1000, s.p95/1000, s.p99/1000
	s.allCPU = float64((wrk.ProcessState.UserTime() + wrk.ProcessState.SystemTime()).Microseconds()) / s.calls
	return s, nil
}

// measure is load, and also reports the CPU and memory that each process used.
func (b *testbed) measure(ctx context.Context, in *instance, w workload, connections int) (sample, error) {
	pids := []int{in.envoy, in.server, b.redisPID, b.upstreamPID}
	before, beforeErr := usage(pids)
	s, loadErr := b.load(ctx, in, w, connections, in.runLength)
	after, err := usage(pids)
	if err := errors.Join(beforeErr, loadErr, err); err != nil {
		return s, err
	}
	if s.calls < 2*float64(connections) { // Too much of the work was for unfinished calls, so repeat with a longer run.
		in.runLength *= 3
		if in.runLength > 5*time.Minute {
			return s, errors.New("it completes almost no calls")
		}
		if err := awaitIdle(ctx, pids); err != nil {
			return s, err
		}
		return b.measure(ctx, in, w, connections)
	}
	cost := make([]float64, len(pids))
	for i := range pids {
		cost[i] = (after[i].seconds - before[i].seconds) * 1e6 / s.calls
		s.allCPU += cost[i]
	}
	s.envoyCPU, s.serverCPU, s.redisCPU, s.envoyMiB, s.serverMiB = cost[0], cost[1], cost[2], after[0].peakMiB, after[1].peakMiB
	s.ownMiB = after[1].ownMiB
	return s, awaitIdle(ctx, pids)
}

// awaitIdle waits until the processes stop using CPU, so that the calls that wrk
// abandoned are not charged to the next run.
func awaitIdle(ctx context.Context, pids []int) error {
	var usageErr error
	last := -1.0
	err := testkit.Poll(ctx, func() bool {
		var all []resources
		all, usageErr = usage(pids)
		seconds := 0.0
		for _, one := range all {
			seconds += one.seconds
		}
		if usageErr != nil || seconds-last < 0.025 {
			return true
		}
		last = seconds
		time.Sleep(100 * time.Millisecond) // The kernel counts CPU time in steps of 10 ms.
		return false
	})
	return errors.Join(err, usageErr)
}

type resources struct{ seconds, peakMiB, ownMiB float64 }

func usage(pids []int) ([]resources, error) {
	all := make([]resources, len(pids))
	for i, pid := range pids {
		if pid == 0 {
			continue
		}
		process, err := procfs.NewProc(pid)
		if err != nil {
			return nil, err
		}
		stat, statErr := process.Stat()
		status, err := process.NewStatus()
		if err := errors.Join(statErr, err); err != nil {
			return nil, err
		}
		all[i] = resources{stat.CPUTime(), float64(status.VmHWM) / (1 << 20), float64(status.RssAnon) / (1 << 20)}
	}
	return all, nil
}

// stolenSeconds is how long the cores have waited for a hypervisor that was busy with other machines.
// Pairing the rounds does not cancel that out: it costs the most where a call wakes the most processes.
func stolenSeconds() (float64, error) {
	system, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	stat, err := system.Stat()
	return stat.CPUTotal.Steal, err
}

const profileTime = 10 * time.Second

func (b *testbed) profile(ctx context.Context, in *instance, w workload, connections int) error {
	var both errgroup.Group
	both.Go(func() error {
		_, err := b.load(ctx, in, w, connections, profileTime)
		return err
	})
	both.Go(func() error {
		response, err := http.Get(fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", in.ops, profileTime.Seconds()))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		profile, err := io.ReadAll(response.Body)
		return errors.Join(err, os.MkdirAll(b.profiles, 0o750), os.WriteFile(filepath.Join(b.profiles, fmt.Sprintf("%s-%d-%s.pprof", w, connections, in)), profile, 0o600))
	})
	return both.Wait()
}
