//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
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
)

// firstUID is the user of slot 0 when the caller is root. Neither Debian nor systemd hands out ids near it.
const firstUID = 60900

// Box is the scratch folder of one job, and the warden that runs steps in it.
type Box struct {
	// Dir is the scratch folder. Put the job's files under Dir/work before Run.
	Dir string

	host      *Host
	uid, gid  int
	warden    *exec.Cmd
	orders    io.WriteCloser // closing it, or dying, tells the warden to end the job
	news      io.Reader
	complaint bytes.Buffer
}

// NewBox makes a scratch folder. Boxes in use at the same time should have different slots, counted from 0:
// under root, the slot picks the user.
func (h *Host) NewBox(slot int) (*Box, error) {
	dir, err := os.MkdirTemp(h.dir, "mcpgate-job-")
	if err != nil {
		return nil, err
	}
	b := &Box{Dir: dir, host: h, uid: os.Geteuid(), gid: os.Getegid(), warden: helper(wardenName)}
	if b.uid == 0 {
		b.uid, b.gid = firstUID+slot, firstUID+slot
		b.warden.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(b.uid), Gid: uint32(b.gid)}
	}
	// The warden starts first, so that it warms up while the folder is filled.
	if err := b.startWarden(); err != nil {
		return nil, errors.Join(fmt.Errorf("start the warden as uid %d: %w", b.uid, err), os.Remove(dir))
	}
	if err := scratch(dir).furnish(b.uid, b.gid, h.programs); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Box) startWarden() (err error) {
	b.warden.Args = append(b.warden.Args, b.Dir)
	b.warden.Stderr = &b.complaint
	if b.orders, err = b.warden.StdinPipe(); err != nil {
		return err
	}
	if b.news, err = b.warden.StdoutPipe(); err != nil {
		return err
	}
	return b.warden.Start()
}

// Run runs all the steps in order. It can be called once. An error means that the sandbox failed or ctx ended,
// never that a step failed.
func (b *Box) Run(ctx context.Context, steps []Step) ([]StepResult, error) {
	if err := b.handOver(); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { b.orders.Close() })()
	err := gob.NewEncoder(b.orders).Encode(order{Steps: steps, Limits: b.host.limits, Readable: b.host.readable})

	var results []StepResult
	var last news
	for dec := gob.NewDecoder(b.news); err == nil && len(results) < len(steps); {
		var n news
		if err = dec.Decode(&n); err == nil {
			last = n
		}
		if n.Result != nil {
			results = append(results, *n.Result)
		}
	}
	if err == nil {
		return results, ctx.Err()
	}
	if last.Group > 0 { // the warden died in the middle of a step
		_ = syscall.Kill(-last.Group, syscall.SIGKILL)
	}
	b.orders.Close()
	err = b.warden.Wait()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, fmt.Errorf("the warden ended early (%w): %s", err, bytes.TrimSpace(b.complaint.Bytes()))
}

// handOver gives the scratch folder to the job's user. Nothing runs in it yet, so the walk cannot be raced.
func (b *Box) handOver() error {
	if b.uid == os.Geteuid() {
		return nil
	}
	return filepath.WalkDir(b.Dir, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(name, b.uid, b.gid)
	})
}

// Close ends the warden and removes the scratch folder.
func (b *Box) Close() error {
	b.orders.Close()
	_ = b.warden.Wait() // Run has reported any failure that matters
	return scratch(b.Dir).remove()
}
