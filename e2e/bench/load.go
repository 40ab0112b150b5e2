package main

import (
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
)

//go:embed load.lua
var script []byte

// A sample is what one turn measured.
type sample struct {
	calls, perSecond float64
	p50, p95, p99    float64 // milliseconds
	// Microseconds of CPU for each call. All is these, the upstream and wrk.
	envoyCPU, serverCPU, redisCPU, allCPU float64
	envoyMiB, serverMiB                   float64 // resident, at the peak
	ownMiB                                float64 // the server's, less the pages of its binary
}

// load runs wrk. One wrong reply is an error.
func (a *arena) load(e *entrant, w workload, connections int, duration time.Duration) (s sample, _ error) {
	file := filepath.Join(a.dir, "load.lua")
	if err := os.WriteFile(file, script, 0o600); err != nil {
		return s, err
	}
	first, active := e.nextCaller, min(callers, callersPerSecond*int(duration.Seconds()))
	e.nextCaller += active
	wrk := exec.CommandContext(a.ctx, "wrk", "--threads", "1", "--connections", fmt.Sprint(connections), "--duration", fmt.Sprint(int(duration.Seconds())),
		"--timeout", "60", "--script", file, e.url, "--", w.body, w.mark(e.contestant), rand.Text(), fmt.Sprint(first), fmt.Sprint(active), fmt.Sprint(callers))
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

// turn is load, with what it cost each process.
func (a *arena) turn(e *entrant, w workload, connections int) (sample, error) {
	pids := []int{e.envoy, e.server, a.redisPID, a.upstreamPID}
	before, beforeErr := usage(pids)
	s, loadErr := a.load(e, w, connections, e.turn)
	after, err := usage(pids)
	if err = errors.Join(beforeErr, loadErr, err); err != nil {
		return s, err
	}
	if s.calls < 2*float64(connections) { // too much of the work would be in calls that never ended
		if e.turn *= 3; e.turn > 5*time.Minute {
			return s, errors.New("it hardly answers")
		}
		if err := a.awaitQuiet(pids); err != nil {
			return s, err
		}
		return a.turn(e, w, connections)
	}
	cost := make([]float64, len(pids))
	for i := range pids {
		cost[i] = (after[i].seconds - before[i].seconds) * 1e6 / s.calls
		s.allCPU += cost[i]
	}
	s.envoyCPU, s.serverCPU, s.redisCPU, s.envoyMiB, s.serverMiB = cost[0], cost[1], cost[2], after[0].peakMiB, after[1].peakMiB
	s.ownMiB = after[1].ownMiB
	return s, a.awaitQuiet(pids)
}

// awaitQuiet keeps the calls that wrk hung up on out of the next turn.
func (a *arena) awaitQuiet(pids []int) error {
	for last := -1.0; ; time.Sleep(100 * time.Millisecond) {
		all, err := usage(pids)
		now := 0.0
		for _, one := range all {
			now += one.seconds
		}
		if err != nil || now-last < 0.025 {
			return err
		}
		last = now
	}
}

type used struct{ seconds, peakMiB, ownMiB float64 }

func usage(pids []int) ([]used, error) {
	all := make([]used, len(pids))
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
		if err = errors.Join(statErr, err); err != nil {
			return nil, err
		}
		all[i] = used{stat.CPUTime(), float64(status.VmHWM) / (1 << 20), float64(status.RssAnon) / (1 << 20)}
	}
	return all, nil
}

const profileTime = 10 * time.Second

func (a *arena) profile(e *entrant, w workload, connections int) error {
	var both errgroup.Group
	both.Go(func() error {
		_, err := a.load(e, w, connections, profileTime)
		return err
	})
	both.Go(func() error {
		response, err := http.Get(fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", e.ops, profileTime.Seconds()))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		profile, err := io.ReadAll(response.Body)
		return errors.Join(err, os.MkdirAll(a.profiles, 0o750), os.WriteFile(filepath.Join(a.profiles, fmt.Sprintf("%s-%d.pprof", w, connections)), profile, 0o600))
	})
	return both.Wait()
}
