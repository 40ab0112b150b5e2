package runner_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/testkit"
	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

func tarball(t *testing.T, name, content string) string {
	var buf bytes.Buffer
	zw := gzip.NewWriter(&buf)
	tw := tar.NewWriter(zw)
	must(t, tw.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
	_, err := tw.Write([]byte(content))
	must(t, err)
	must(t, tw.Close())
	must(t, zw.Close())
	return buf.String()
}

func TestJob(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		report, err := r.Run(t.Context(), runner.Job{
			Inputs: []runner.Input{
				{Path: "work/node_modules/a", Archive: true, File: r.file("a.tgz", tarball(t, "package/cli.js", "#!/usr/bin/env node\nconsole.log('bin')"))},
				{Path: "work/note", File: r.file("note", "note\n")},
			},
			Steps: []sandbox.Step{
				sh(`cat note; exit 3`),
				{Argv: []string{"no-such-program"}},
				{Argv: []string{"sh", "-c", `"$RUN" "$CLI"; echo "$TEXT"`}, Env: []string{
					"RUN=$NODE", "CLI=$SCRATCH/work/node_modules/a/cli.js", "TEXT=" + sandbox.Literal("$PATH $$"),
				}},
				{Argv: []string{"pwd"}, Dir: "work/node_modules/a"},
			},
		})
		must(t, err)
		if len(report.Steps) != 4 {
			t.Fatalf("got %+v", report)
		}
		for i, want := range []sandbox.StepResult{
			{ExitCode: 3, Output: "note\n"},
			{ExitCode: 127, Output: "no-such-program: not found\n"},
			{Output: "bin\n$PATH $$\n"},
			{Output: "./work/node_modules/a\n"},
		} {
			if got := report.Steps[i]; got.ExitCode != want.ExitCode || got.Output != want.Output {
				t.Errorf("step %d: got %+v, want %+v", i, got, want)
			}
		}
		expect(t, report.Steps[1].Observed, seen{Missing: list{"no-such-program"}})
	})
}

func TestAClientCanTakeTheWorkFolder(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		dir := t.TempDir()
		_, err := r.Run(t.Context(), runner.Job{CopyWorkTo: dir, Steps: []sandbox.Step{
			sh(`mkdir a; for i in $(seq 200); do echo $i > a/$i; done; chmod +x a/200; ln -s a/200 link`),
		}})
		must(t, err)
		files, _ := os.ReadDir(filepath.Join(dir, "a"))
		if info, err := os.Stat(filepath.Join(dir, "link")); err != nil || info.Mode()&0o100 == 0 || len(files) != 200 {
			t.Errorf("there are %d files, and the link leads to %v, %v", len(files), info, err)
		}
	})
}

func TestADeadlineKeepsWhatWasObserved(t *testing.T) {
	r := start(t, os.Geteuid(), sandbox.Limits{})
	steps := []sandbox.Step{sh("true < ~/.netrc; sleep 60"), sh("echo late")}
	report, err := r.Run(t.Context(), runner.Job{Steps: steps, Deadline: time.Now().Add(3 * time.Second)})
	must(t, err)
	for _, step := range report.Steps {
		if step.Stopped != sandbox.StoppedTime || step.Output != "" {
			t.Errorf("got %+v", step)
		}
	}
	if len(report.Steps) != 2 || len(report.Steps[0].Observed.Credentials) != 1 {
		t.Errorf("got %+v", report)
	}
}

func TestBadJobs(t *testing.T) {
	r := start(t, os.Geteuid(), sandbox.Limits{})
	junk := r.file("junk", strings.Repeat("junk", 1<<20))
	for name, job := range map[string]runner.Job{
		"not an archive": {Inputs: []runner.Input{{Path: "work/a", Archive: true, File: junk}}},
		"outside work":   {Inputs: []runner.Input{{Path: "work/../home/x", File: junk}}},
	} {
		job.Steps = []sandbox.Step{sh("true")}
		if report, err := r.Run(t.Context(), job); err != nil || report.ExtractError == "" || len(report.Steps) > 0 {
			t.Errorf("%s: got %+v, %v", name, report, err)
		}
	}
	for want, job := range map[string]runner.Job{
		"has no program":      {Steps: []sandbox.Step{{}}},
		"outside the scratch": {Steps: []sandbox.Step{{Argv: []string{"true"}, Dir: ".."}}},
		"no such file":        {Inputs: []runner.Input{{Path: "work/a", File: junk + "-absent"}}},
	} {
		if _, err := r.Run(t.Context(), job); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFourJobsAtOnce(t *testing.T) {
	r := start(t, os.Geteuid(), sandbox.Limits{})
	var jobs sync.WaitGroup
	for range 6 {
		jobs.Go(func() {
			if _, err := r.Run(t.Context(), runner.Job{Steps: []sandbox.Step{sh(`touch here; timeout 20 sh -c 'while [ -e here ]; do sleep 0.05; done'`)}}); err != nil {
				t.Error(err)
			}
		})
	}
	for left := 6; left > 0; left-- {
		var running []string
		testkit.Eventually(t, "the slots fill", func() bool {
			running, _ = filepath.Glob(r.jobs + "/*/work/here")
			return len(running) >= min(left, 4)
		})
		if folders, _ := os.ReadDir(r.jobs); len(folders) > 4 {
			t.Errorf("%d jobs at once", len(folders))
		}
		must(t, os.Remove(running[0]))
	}
	jobs.Wait()
}

func BenchmarkNode(b *testing.B) {
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			cmd := exec.Command("node", "-e", "1")
			cmd.Env = []string{}
			must(b, cmd.Run())
		}
	})
	for name, step := range map[string]sandbox.Step{"job": node("1"), "empty job": {Argv: []string{"true"}}} {
		b.Run(name, func(b *testing.B) {
			r := start(b, os.Geteuid(), sandbox.Limits{})
			for b.Loop() {
				if got := r.run(step)[0]; got.ExitCode != 0 {
					b.Fatalf("got %+v", got)
				}
			}
		})
	}
}

// The runner's process exits once its handlers have returned, so nothing could remove the folder later.
func TestHandlerRemovesItsScratchFolderBeforeReturning(t *testing.T) {
	r := start(t, os.Geteuid(), sandbox.Limits{})
	handler, left := runner.NewHandler(runner.Options{Dir: r.jobs}), make(chan []os.DirEntry, 1)
	listener, err := net.Listen("unix", r.outside+"/socket")
	must(t, err)
	defer listener.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			handler.ServeHTTP(w, req)
			entries, _ := os.ReadDir(r.jobs)
			left <- entries
		}))
	}()
	broken := runner.Input{Path: "work/a", Archive: true, File: r.file("a.tgz", "no archive")}
	report, err := runner.NewClient(listener.Addr().String()).Run(t.Context(), runner.Job{Inputs: []runner.Input{broken}})
	must(t, err)
	if entries := <-left; len(entries) > 0 || report.ExtractError == "" {
		t.Errorf("left %v, after %+v", entries, report)
	}
}
