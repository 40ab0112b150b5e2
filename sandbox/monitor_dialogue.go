//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// pipes are the monitor's ends of an interactive step's standard input and output.
type pipes struct {
	input  int // negative once it is closed
	reader int // the step's end of input, held so that a write never raises SIGPIPE
	output *os.File
}

// redirectToPipes runs in the launcher, and returns the descriptors for [newPipes].
func redirectToPipes() ([]int, error) {
	var in, out [2]int
	if err := errors.Join(unix.Pipe2(in[:], unix.O_CLOEXEC), unix.Pipe2(out[:], unix.O_CLOEXEC)); err != nil {
		return nil, err
	}
	return []int{in[1], in[0], out[0]}, errors.Join(unix.SetNonblock(in[1], true), unix.Dup3(in[0], 0, 0), unix.Dup3(out[1], 1, 0))
}

func newPipes(fds []int) *pipes {
	return &pipes{input: fds[0], reader: fds[1], output: pollable(fds[2])}
}

func (p *pipes) closeInput() {
	if p.input >= 0 {
		unix.Close(p.input)
		p.input = -1
	}
}

func (p *pipes) close() {
	if p != nil {
		p.closeInput()
		unix.Close(p.reader)
		p.output.Close()
	}
}

// readAll sends the step's output as it comes, and closes the channel at its end.
func (p *pipes) readAll(chunks chan<- []byte) {
	defer close(chunks)
	for buf := make([]byte, 64<<10); ; {
		n, err := p.output.Read(buf)
		if err != nil {
			return
		}
		chunks <- bytes.Clone(buf[:n])
	}
}

// ask takes a turn in the caller's [Dialogue]. If the caller has gone, the reply is zero.
func (m *monitor) ask(ctx context.Context, turn Turn) (reply Reply) {
	if ctx.Err() == nil && m.events.Encode(monitorEvent{Turn: &turn}) == nil {
		select {
		case reply = <-m.replies:
		case <-ctx.Done():
		}
	}
	return reply
}

// converse carries the dialogue with a running step, until its processes are gone and its output has been passed on.
func (m *monitor) converse(ctx context.Context, index int, opening Reply, l *launcher, sup *supervisor) {
	chunks := make(chan []byte)
	go l.pipes.readAll(chunks)
	l.obey(opening)
	idle := idleMeter{sup: sup}
	for output, gone, tick := chunks, l.gone, time.After(IdleInterval); output != nil || gone != nil; {
		turn := Turn{Step: index}
		select {
		case turn.Output = <-output:
			if turn.Output == nil {
				output = nil
			}
		case <-tick:
			turn.Idle, tick = idle.sample(), time.After(IdleInterval)
		case <-gone:
			gone, tick = nil, nil
		}
		if turn.Output != nil || turn.Idle {
			l.obey(m.ask(ctx, turn))
		}
	}
}

func (l *launcher) obey(reply Reply) {
	if len(reply.Input) > 0 {
		_, _ = unix.Write(l.pipes.input, reply.Input) // fails if the pipe is full or closed
	}
	if reply.CloseInput {
		l.pipes.closeInput()
	}
	if reply.Signal != 0 {
		l.signal(reply.Signal)
	}
}

// An idleMeter tells a step that waits from one that works.
type idleMeter struct {
	sup  *supervisor
	used time.Duration // CPU time, at the last sample
}

// sample reports whether the step has been idle since the last sample. On a busy machine, one that
// works may get little CPU time, but is then found waiting for a CPU, the disk or the supervisor.
func (m *idleMeter) sample() bool {
	before := m.used
	m.used = m.sup.group.cpuTime()
	return m.used-before < IdleInterval/10 && !m.sup.hasCallsWaiting() && !m.sup.group.hasWork()
}
