//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// firstUID is the user of slot 0 when the caller is root. Neither Debian nor systemd allocates ids near it.
const firstUID = 60900

// A Sandbox is the scratch folder of one job, and the monitor that runs steps in it.
type Sandbox struct {
	// Dir is the scratch folder. Put the job's files under Dir/work before Run.
	Dir string

	machine  *Machine
	uid, gid int
	monitor  *exec.Cmd
	stdin    io.WriteCloser // the monitor ends the job when this is closed, as it is if this process dies
	stdout   io.Reader
	stderr   bytes.Buffer
}

// NewSandbox makes a scratch folder. Sandboxes in use at the same time should have different slots, counted from 0:
// under root, the slot picks the user.
func (m *Machine) NewSandbox(slot int) (*Sandbox, error) {
	s, err := m.newSandbox(reexec(monitorName, ownSession), firstUID+slot)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(scratch(s.Dir).populate(s.uid, s.gid, m.programs), scratch(s.Dir).plantDecoys()); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// newSandbox starts a monitor on an empty folder, so that its start-up overlaps with filling the folder.
// The uid is used only under root.
func (m *Machine) newSandbox(monitor *exec.Cmd, uid int) (*Sandbox, error) {
	dir, err := os.MkdirTemp(m.Dir, "mcpgate-job-")
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Dir: dir, machine: m, uid: os.Geteuid(), gid: os.Getegid(), monitor: monitor}
	if s.uid == 0 {
		s.uid, s.gid = uid, uid
		s.monitor.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(s.uid), Gid: uint32(s.gid)}
	}
	if err := s.startMonitor(); err != nil {
		return nil, errors.Join(fmt.Errorf("start the monitor as uid %d: %w", s.uid, err), os.Remove(dir))
	}
	return s, nil
}

func (s *Sandbox) startMonitor() (err error) {
	s.monitor.Args = append(s.monitor.Args, s.Dir)
	s.monitor.Stderr = &s.stderr
	s.stdin, err = s.monitor.StdinPipe()
	if err != nil {
		return err
	}
	s.stdout, err = s.monitor.StdoutPipe()
	if err != nil {
		return err
	}
	return s.monitor.Start()
}

// Run runs all the steps in order. It can be called once. An error means that the sandbox failed or ctx ended,
// never that a step failed. At the deadline, unless it is zero, the running step and all later ones end with
// [StoppedTime], and what was observed until then is returned. Only interactive steps need a dialogue.
func (s *Sandbox) Run(ctx context.Context, steps []Step, deadline time.Time, dialogue Dialogue) ([]StepResult, error) {
	if err := s.chownScratch(); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { s.stdin.Close() })()
	requests := gob.NewEncoder(s.stdin)
	err := requests.Encode(monitorRequest{
		Steps: steps, Deadline: deadline, Limits: s.machine.limits, Readable: s.machine.readable, ABI: s.machine.abi,
	})

	var results []StepResult
	var group int
	events := gob.NewDecoder(s.stdout)
	for err == nil && len(results) < len(steps) {
		var event monitorEvent
		err = events.Decode(&event)
		switch {
		case err != nil:
		case event.Turn != nil:
			err = requests.Encode(dialogue(*event.Turn))
		case event.Result != nil:
			results, group = append(results, *event.Result), 0
		default:
			group = event.Group
		}
	}
	if err == nil {
		return results, ctx.Err()
	}
	err = s.abandon(group)
	return nil, cmp.Or(ctx.Err(), err)
}

// abandon cleans up after a monitor that has stopped sending events, and says what became of it.
// group is the process group that it was running, if any.
func (s *Sandbox) abandon(group int) error {
	if group > 0 {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	s.stdin.Close()
	err := s.monitor.Wait()
	return fmt.Errorf("the monitor ended early (%w): %s", err, bytes.TrimSpace(s.stderr.Bytes()))
}

// chownScratch gives the scratch folder to the job's user. Nothing runs in it yet, so the walk cannot be raced.
func (s *Sandbox) chownScratch() error {
	if s.uid == os.Geteuid() {
		return nil
	}
	return filepath.WalkDir(s.Dir, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(name, s.uid, s.gid)
	})
}

// Close ends the monitor and removes the scratch folder.
func (s *Sandbox) Close() error {
	s.stdin.Close()
	_ = s.monitor.Wait() // Run has reported any failure that matters
	return scratch(s.Dir).remove()
}
