package mcpcore

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/bom"
)

// An EventStream finds the JSON-RPC response among server-sent events, as their
// bytes arrive. It keeps only the event that it is reading.
type EventStream struct {
	// OnMessage, if set, gets the requests and notifications that come before the response.
	OnMessage func(jsontext.Value)

	line, data []byte
}

// IsEventStream reports whether a Content-Type is that of server-sent events.
func IsEventStream(contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "text/event-stream")
}

// Len is the number of bytes that the stream holds.
func (s *EventStream) Len() int { return len(s.line) + len(s.data) }

// Add reads the next part of the stream. It returns the response once that is complete.
func (s *EventStream) Add(part []byte) (response jsontext.Value) {
	for piece := range bytes.Lines(part) {
		s.line = append(s.line, piece...)
		if piece[len(piece)-1] != '\n' {
			break
		}
		line := bytes.TrimRight(bom.Trim(s.line), "\r\n")
		s.line = s.line[:0]
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			s.data = append(append(s.data, data...), '\n')
		}
		if len(line) > 0 {
			continue // Only a blank line ends an event.
		}
		event := jsontext.Value(bytes.TrimSpace(s.data))
		s.data = nil
		if IsResponse(event) {
			s.line = nil
			return event
		}
		if s.OnMessage != nil && event.IsValid(Lenient...) && SelectText(event, []string{"method"}) != "" {
			s.OnMessage(event)
		}
	}
	return nil
}

// End returns the response of a stream that ended without the last blank line, or nil.
func (s *EventStream) End() jsontext.Value { return s.Add([]byte("\n\n")) }

// IsResponse reports whether a message is a JSON-RPC result or error, whatever its id.
func IsResponse(m jsontext.Value) bool {
	return m.IsValid(Lenient...) && (Select(m, []string{"result"}) != nil || Select(m, []string{"error", "code"}).Kind() == '0')
}
