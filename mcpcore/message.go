package mcpcore

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The methods that a tools-only server answers.
const (
	MethodInitialize = "initialize"
	MethodPing       = "ping"
	MethodDiscover   = "server/discover"
	MethodListTools  = "tools/list"
	MethodCallTool   = "tools/call"
)

// A Message is one JSON-RPC message from a client.
type Message struct {
	// ID is as the client wrote it, and nil in a notification.
	ID jsontext.Value
	// Method is empty when the message is the client's response to a request.
	Method string
	// Params is always an object.
	Params jsontext.Value

	params params
}

// ErrTooLarge is the refusal of a body over [MaxRequestBytes].
func ErrTooLarge() *Error {
	return RequestTooLarge.Errorf("the request body is over the limit of 1 MiB (%d bytes)", MaxRequestBytes)
}

// Parse reads a request body. Even with an error, the message holds the id if
// that could be read, since some clients cannot recover from an error without one.
func Parse(body []byte) (Message, *Error) {
	if len(body) > MaxRequestBytes {
		return Message{}, ErrTooLarge()
	}
	body = bytes.Trim(withoutBOM(body), " \t\r\n")

	// The members are read before the scan, so that its errors have the id.
	var m Message
	var version string
	var id, method, params, outcome jsontext.Value
	for name, value := range members(body) {
		switch string(name) {
		case "jsonrpc":
			version, _ = text(value)
		case "id":
			id = value
		case "method":
			method = value
		case "params":
			params = value
		case "result", "error":
			outcome = value
		}
	}
	if validID(id) {
		m.ID = id.Clone() // it outlives the body
	}
	if err := scan(body); err != nil {
		return m, err
	}

	switch m.Method, _ = text(method); {
	case body[0] == '[':
		return m, InvalidRequest.Errorf("batches are not supported; send each message in a request of its own")
	case body[0] != '{':
		return m, InvalidRequest.Errorf("the body must be a JSON-RPC object")
	case version != "2.0":
		return m, InvalidRequest.Errorf(`jsonrpc must be the string "2.0"`)
	case method == nil && outcome != nil:
		return m, nil
	case m.Method == "":
		return m, InvalidRequest.Errorf("method must be a string that is not empty")
	case id != nil && m.ID == nil:
		return m, InvalidRequest.Errorf("id must be a string or an integer")
	case id == nil && !strings.HasPrefix(m.Method, "notifications/"):
		return m, InvalidRequest.Errorf("id is missing; %s is a request and needs one", Quote(m.Method))
	}

	var ok bool
	if m.Params, ok = object(params); !ok {
		return m, InvalidRequest.Errorf("params must be an object")
	}
	return m, m.params.read(m.Params)
}

// withoutBOM undoes what Windows editors and shells do to a saved request.
func withoutBOM(body []byte) []byte {
	if len(body) > 0 && body[0] == '{' {
		return body // nearly always, and not worth a copy
	}
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	return decoded
}

// scan checks that body is one JSON value that every parser reads alike, and
// that is cheap to check against a schema.
func scan(body []byte) *Error {
	if len(body) == 0 {
		return ParseError.Errorf("the body is empty; send a JSON-RPC message")
	}
	decoder := newReader(body)
	defer decoder.release()
	for grown := 0; ; {
		token, err := decoder.ReadToken()
		growth, plainable := 0, true
		if token.Kind() == '0' {
			growth, plainable = plainGrowth(token.String())
		}
		switch grown += growth; {
		case err != nil:
			return syntaxError(err)
		case decoder.StackDepth() > MaxDepth:
			return InvalidRequest.Errorf("%s is nested deeper than %d levels", Quote(string(decoder.StackPointer())), MaxDepth)
		case !plainable:
			return InvalidRequest.Errorf("the number at %s has more than %d digits", Quote(string(decoder.StackPointer())), maxNumberLength)
		case grown > maxNumberGrowth:
			return InvalidRequest.Errorf("written without exponents, the numbers up to %s add more than 4 MiB to the request; send fewer, or send them as strings", Quote(string(decoder.StackPointer())))
		case decoder.StackDepth() > 0:
			continue
		case decoder.InputOffset() < int64(len(body)):
			return ParseError.Errorf("more text follows the JSON value at byte %d; send one message in a request", decoder.InputOffset())
		}
		return nil
	}
}

func syntaxError(err error) *Error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok || errors.Is(err, io.ErrUnexpectedEOF):
		return ParseError.Errorf("the body is not valid JSON: it ends in the middle of a value")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return InvalidRequest.Errorf("the key %s appears twice", Quote(string(syntax.JSONPointer)))
	case syntax.JSONPointer != "":
		return ParseError.Errorf("the body is not valid JSON at byte %d, near %s: %v", syntax.ByteOffset, Quote(string(syntax.JSONPointer)), syntax.Err)
	}
	return ParseError.Errorf("the body is not valid JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
}

func validID(id jsontext.Value) bool {
	if id.Kind() == '0' {
		plain, ok := PlainNumber(string(id))
		return ok && !strings.Contains(plain, ".")
	}
	return id.Kind() == '"' && id.IsValid()
}
