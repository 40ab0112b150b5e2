package session

import (
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// A process has exitGrace to exit once its input is closed, and then termGrace after SIGTERM.
	exitGrace = time.Second
	termGrace = 2 * time.Second
	// outputGrace ends the reading of output that a stray child keeps open.
	outputGrace = time.Second
)

// A process is a running server, with all that it starts. Writes go to its standard input.
type process struct {
	pid           int
	stdin, stdout *os.File
	log           *outputLog

	written  atomic.Int64
	unread   int64 // the input that was left when nothing could read it any more
	stopOnce sync.Once

	exited chan struct{}
	status string // set when exited is closed
}

func startProcess(c Command, log *slog.Logger) (*process, error) {
	childIn, stdin, err1 := os.Pipe()
	stdout, childOut, err2 := os.Pipe()
	stderr, childErr, err3 := os.Pipe()
	defer closeAll(childIn, childOut, childErr)
	var pid int
	var wait func() string
	err := errors.Join(err1, err2, err3)
	if err == nil {
		pid, wait, err = c.start(childIn, childOut, childErr)
	}
	if err != nil {
		closeAll(stdin, stdout, stderr)
		return nil, err
	}

	p := &process{pid: pid, stdin: stdin, stdout: stdout, log: newOutputLog(log.With("pid", pid), c), exited: make(chan struct{})}
	go func() {
		defer stderr.Close()
		eachLine(stderr, maxMaskedBytes, func(line []byte, _ bool) { p.log.line("stderr", line) })
	}()
	go func() {
		defer close(p.exited)
		p.status = wait()
		p.signal(syscall.SIGKILL) // for want of a supervisor, or if that was killed
		for _, output := range []*os.File{stdout, stderr} {
			_ = output.SetReadDeadline(time.Now().Add(outputGrace)) // fails if it has ended already
		}
	}()
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

func (p *process) Write(data []byte) (int, error) {
	n, err := p.stdin.Write(data)
	p.written.Add(int64(n))
	if err != nil {
		_ = p.Close()
	}
	return n, err
}

// consumed returns how much of its input a stopped process may have read.
func (p *process) consumed() int64 { return p.written.Load() - p.unread }

// Close stops the process as the specification says, and returns when it has exited.
func (p *process) Close() error {
	p.stopOnce.Do(func() {
		died := hasNoReader(p.stdin)
		if died {
			p.unread = unread(p.stdin)
		}
		p.stdin.Close()
		if !p.exitsWithin(exitGrace) {
			p.signal(syscall.SIGTERM)
			if !p.exitsWithin(termGrace) {
				p.signal(syscall.SIGKILL)
				<-p.exited
			}
		}
		if died {
			p.log.Warn("an MCP server exited", "status", p.status)
		}
	})
	return nil
}

func (p *process) exitsWithin(limit time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

// signal reaches the whole process group, which may be empty by now.
func (p *process) signal(signal syscall.Signal) { _ = syscall.Kill(-p.pid, signal) }
