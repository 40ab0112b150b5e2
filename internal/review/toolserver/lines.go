package toolserver

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"mcpgate/mcpcore"
)

// maxLine leaves room above the largest arguments, so that a call which is
// only too large still gets a tool's error.
const maxLine = 16 << 20

// lines is the stdio transport. The SDK's own ends the session at the first bad
// line, and drops the answers that are under way when the input ends.
//
// It reads on only once a call is answered, which takes milliseconds. So
// answers come in order, and no write meets another.
type lines struct {
	in  *bufio.Reader
	out io.Writer

	waiting  bool
	answered chan struct{}
	closed   chan struct{}
	close    func()
}

func newLines(in io.Reader, out io.Writer) *lines {
	closed := make(chan struct{})
	return &lines{
		in: bufio.NewReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop))), out: out,
		answered: make(chan struct{}, 1), closed: closed, close: sync.OnceFunc(func() { close(closed) }),
	}
}

func (l *lines) Connect(context.Context) (mcp.Connection, error) { return l, nil }
func (l *lines) SessionID() string                               { return "" }
func (l *lines) Close() error                                    { l.close(); return nil }

func (l *lines) Read(context.Context) (jsonrpc.Message, error) {
	if l.waiting {
		select {
		case <-l.answered:
		case <-l.closed:
			return nil, io.EOF
		}
	}
	for {
		line, err := l.next()
		if err != nil {
			return nil, err
		}
		message, refusal := decode(line)
		if refusal == nil {
			request, ok := message.(*jsonrpc.Request)
			l.waiting = ok && request.IsCall()
			return message, nil
		}
		if err := l.refuse(line, refusal); err != nil {
			return nil, err
		}
	}
}

// next returns a line that is not blank. Of one over the limit, it keeps only the start.
func (l *lines) next() (line []byte, _ error) {
	for {
		part, err := l.in.ReadSlice('\n')
		if len(line) <= maxLine {
			line = append(line, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case len(bytes.TrimSpace(line)) > 0:
			return line, nil
		case err != nil:
			return nil, err
		default:
			line = nil
		}
	}
}

func decode(line jsontext.Value) (jsonrpc.Message, *mcpcore.Error) {
	switch {
	case len(line) > maxLine:
		return nil, mcpcore.RequestTooLarge.Errorf("the line is over the limit of 16 MiB; send less")
	case !line.IsValid(mcpcore.Lenient...):
		return nil, mcpcore.ParseError.Errorf("the line is not valid JSON; send each message on one line")
	case line.Kind() != '{':
		return nil, mcpcore.InvalidRequest.Errorf("a line must be one JSON-RPC object; batches are not supported")
	case repeatsKey(line) || repeatsKey(mcpcore.Select(line, []string{"params"})):
		return nil, mcpcore.InvalidRequest.Errorf("the message or its params has a key twice; remove one")
	}
	message, err := jsonrpc.DecodeMessage(line)
	if err != nil {
		return nil, mcpcore.InvalidRequest.Errorf("the line is not a JSON-RPC 2.0 message: %s", mcpcore.Quote(err.Error()))
	}
	return message, nil
}

// repeatsKey looks at one level only, since a fault in the arguments is the tool's to report.
func repeatsKey(object jsontext.Value) bool {
	in := jsontext.NewDecoder(bytes.NewBuffer(object), mcpcore.Lenient...)
	if token, _ := in.ReadToken(); token.Kind() != '{' {
		return false
	}
	for seen := map[string]bool{}; in.PeekKind() == '"'; _ = in.SkipValue() {
		token, _ := in.ReadToken()
		if seen[token.String()] {
			return true
		}
		seen[token.String()] = true
	}
	return false
}

// refuse answers under the line's id, if that can be read, so that no caller waits for ever.
func (l *lines) refuse(line []byte, refusal *mcpcore.Error) error {
	id := mcpcore.Select(line, []string{"id"})
	if id.Kind() != '"' && id.Kind() != '0' {
		id = nil
	}
	reply, err := json.Marshal(struct {
		Version string         `json:"jsonrpc"`
		ID      jsontext.Value `json:"id"`
		Error   jsonrpc.Error  `json:"error"`
	}{"2.0", id, jsonrpc.Error{Code: int64(refusal.Code), Message: refusal.Detail}}, mcpcore.Lenient...)
	return errors.Join(err, l.send(reply))
}

func (l *lines) Write(_ context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err == nil {
		err = l.send(line)
	}
	if _, answer := message.(*jsonrpc.Response); answer {
		l.answered <- struct{}{}
	}
	return err
}

func (l *lines) send(line []byte) error {
	_, err := l.out.Write(append(line, '\n'))
	return err
}
