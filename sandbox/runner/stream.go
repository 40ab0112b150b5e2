package runner

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/sandbox"
)

// streamProtocol is what a job's connection is upgraded to, once its inputs have arrived.
const streamProtocol = "mcpgate-job"

// A stream has one JSON value on each line: the runner's events, and the client's reply to each turn.
type stream struct {
	out   io.Writer
	in    *bufio.Reader
	limit *io.LimitedReader // under in, and set anew for each thing that is read
}

// An event is a turn or, as the last one, the end of the job.
type event struct {
	Turn    *sandbox.Turn `json:",omitzero"`
	Report  Report        `json:",omitzero"`
	Failure string        `json:",omitzero"`
}

func upgrade(w http.ResponseWriter) (net.Conn, error) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err == nil {
		// If the client has gone, the stream's first read says so.
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+streamProtocol+"\r\n\r\n")
	}
	return conn, err
}

func newStream(conn io.ReadWriter) stream {
	limit := &io.LimitedReader{R: conn}
	return stream{conn, bufio.NewReader(limit), limit}
}

func (s stream) send(value any) error {
	line, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = s.out.Write(append(line, '\n'))
	}
	return err
}

func (s stream) receive(into any) error {
	s.limit.N = maxResponseBytes
	line, err := s.in.ReadBytes('\n')
	if err != nil {
		return err
	}
	return json.Unmarshal(line, into)
}

// follow is the client's side: it replies to each turn, until the job ends.
func (s stream) follow(dialogue sandbox.Dialogue) (Report, error) {
	for {
		var e event
		switch err := s.receive(&e); {
		case err != nil:
			return Report{}, fmt.Errorf("read the runner's response: %w", err)
		case e.Failure != "":
			return Report{}, fmt.Errorf("the runner failed: %.1024s", e.Failure)
		case e.Turn == nil:
			return e.Report, nil
		case dialogue == nil:
			return Report{}, errors.New("a step is interactive, and the job has no dialogue")
		}
		if err := s.send(dialogue(*e.Turn)); err != nil {
			return Report{}, fmt.Errorf("reply to the runner: %w", err)
		}
	}
}

// dialogue is the runner's side. It reads all the time, so that it can end ctx as soon as the client has gone.
func (s stream) dialogue(ctx context.Context, cancel context.CancelFunc) sandbox.Dialogue {
	replies := make(chan sandbox.Reply)
	go func() {
		defer cancel()
		for ctx.Err() == nil {
			var reply sandbox.Reply
			if s.receive(&reply) != nil {
				return
			}
			select {
			case replies <- reply:
			case <-ctx.Done():
			}
		}
	}()
	return func(turn sandbox.Turn) (reply sandbox.Reply) {
		_ = s.send(event{Turn: &turn}) // if the client has gone, ctx ends
		select {
		case reply = <-replies:
		case <-ctx.Done():
		}
		return reply
	}
}
