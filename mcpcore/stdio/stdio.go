// Package stdio is MCP's stdio transport: one JSON-RPC message on each line.
//
// A malformed line does not end the stream. The official SDK's transport closes
// the session at the first one, and drops the responses that are still pending
// when the input ends.
package stdio

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/bom"
	"mcpgate/mcpcore"
)

// A Line is one line of input that is not blank.
type Line struct {
	// Message is a JSON object that is valid under [mcpcore.Lenient], unless Err is set.
	Message jsontext.Value
	// ID is the message's id, if that is a string or a number. It is read from a
	// malformed line too, so that the sender is not left waiting for a response.
	ID jsontext.Value
	// Err is the error to respond with, if the line is malformed.
	Err *mcpcore.Error
}

// Read calls handle for each line of in, in order, until in ends or handle fails.
// The input is UTF-8, or UTF-16 with a byte order mark. A line longer than
// maxBytes is malformed, and is not kept in memory.
func Read(in io.Reader, maxBytes int, handle func(Line) error) error {
	reader := bufio.NewReader(bom.NewReader(in))
	for {
		text, readErr := readLine(reader, maxBytes)
		tooLong := len(text) > maxBytes
		// Files that were concatenated start with a byte order mark each.
		text = bytes.Trim(text, bom.Mark+" \t\r\n")
		if len(text) > 0 {
			line := Line{Message: text, ID: idOf(text), Err: checkObject(text, tooLong, maxBytes)}
			if err := handle(line); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}

// readLine consumes a whole line, but stops collecting it once it is over maxBytes.
func readLine(reader *bufio.Reader, maxBytes int) ([]byte, error) {
	var line []byte
	for {
		part, err := reader.ReadSlice('\n')
		if len(line) <= maxBytes {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func idOf(message jsontext.Value) jsontext.Value {
	id := mcpcore.Select(message, []string{"id"})
	if id.Kind() != '"' && id.Kind() != '0' {
		return nil
	}
	return id
}

func checkObject(line jsontext.Value, tooLong bool, maxBytes int) *mcpcore.Error {
	switch {
	case tooLong:
		return mcpcore.RequestTooLarge.Errorf("the line is over the limit of %d MiB; send less", maxBytes>>20)
	case !line.IsValid(mcpcore.Lenient...):
		return mcpcore.ParseError.Errorf("this line is not JSON; write each message on one line")
	case line.Kind() != '{':
		return mcpcore.InvalidRequest.Errorf("this line is not a JSON-RPC object, and batches are not supported; write each message on a line of its own")
	}
	return nil
}

// A Writer writes messages as lines. It is safe for concurrent use.
type Writer struct {
	mu  sync.Mutex
	out io.Writer
}

// NewWriter returns a Writer that writes to out.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

// Write writes a message, which must be valid JSON. Line breaks in valid JSON can
// only be between tokens, so removing them does not change its meaning.
func (w *Writer) Write(message jsontext.Value) error {
	isLineBreak := func(r rune) bool { return r == '\n' || r == '\r' }
	line := bytes.Join(bytes.FieldsFunc(bytes.TrimSpace(message), isLineBreak), nil)
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.out.Write(append(line, '\n'))
	return err
}
