package mcpcore

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestTheResponseIsFoundWhereverAStreamIsCut(t *testing.T) {
	const want = "{\"id\":1,\n \"result\":{}}"
	const before = "\ufeff: comment\r\n\r\nid: 1\ndata:\n\ndata: {\"method\":\"ping\",\"id\":1}\n\nevent: message\r\ndata: {\"id\":1,\r\ndata: \"result\":{}}"
	for _, stream := range []string{before + "\r\n\r\ndata: {\"result\":2}\n\n", before + "\n", before} {
		for cut := range len(stream) {
			messages := 0
			events := EventStream{OnMessage: func(jsontext.Value) { messages++ }}
			got := events.Add([]byte(stream[:cut]))
			if got == nil {
				got = events.Add([]byte(stream[cut:]))
			}
			if got == nil {
				got = events.End()
			}
			if string(got) != want || messages != 1 {
				t.Fatalf("%q cut at %d: %q after %d messages", stream, cut, got, messages)
			}
		}
	}
}
