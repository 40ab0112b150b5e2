package mcpcore

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Whatever an upstream's JSON holds, the reply is one line that a strict parser
// reads, and both copies of the value in it equal what the upstream sent.
func FuzzResult(f *testing.F) {
	for _, seed := range []string{`{"a":1}`, "{\n \"a\": [1, 2]\n}", `"text \" \\"`, "\"\xff\"", `{"a":"\ud800"}`, `["\uD83D\uDE00"]`, "{\"\xc3\":\"\u2028\"}", `null`, `1.50`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		var sent, inText any
		if json.Unmarshal(value, &sent, jsontext.AllowInvalidUTF8(true)) != nil {
			return
		}
		r := Replier{Version: V20260728, ID: jsontext.Value(`"id"`), Server: Server{Name: `a"b`}}
		body := r.Replay(bytes.TrimSpace(value)).Body
		var reply struct {
			Result struct {
				Content [2]struct { // the value, and the notice of a replay
					Text string `json:"text"`
				} `json:"content"`
				Structured any `json:"structuredContent"`
			} `json:"result"`
		}
		if err := json.Unmarshal(body, &reply); err != nil || bytes.ContainsAny(body, "\r\n") {
			t.Fatalf("%v in %q", err, body)
		}
		text := reply.Result.Content[0].Text
		_ = json.Unmarshal([]byte(text), &inText, jsontext.AllowInvalidUTF8(true))
		if text != sent && (!reflect.DeepEqual(inText, sent) || !reflect.DeepEqual(reply.Result.Structured, sent)) {
			t.Errorf("%q became %q", value, body)
		}
	})
}

// The deepest value that can be decoded exceeds the encoder's depth limit once it is inside a reply.
func TestTheDeepestValueIsPassedOn(t *testing.T) {
	value := strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000)
	for _, form := range []Form{StandardClient, KenweaDirect} {
		r := Replier{Form: form, Version: V20251125, ID: jsontext.Value("1")}
		if body := r.Result(jsontext.Value(value)).Body; !bytes.Contains(body, []byte(value)) {
			t.Errorf("form %d: got %.100s", form, body)
		}
	}
}
