package bridge

import (
	"cmp"
	"crypto/rand"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

const keyArgument = "idempotencyKey"

// A keyedWrite is a tool call that the server will carry out once, however often it is sent.
type keyedWrite struct {
	message     jsontext.Value
	key         string
	fingerprint fingerprint
	// repeats is set when the same call was left unsettled before, and merged
	// when it was the bridge, not the caller, that gave the two one key.
	repeats, merged bool
}

// toolCall opens a message just far enough to reach the key.
//
//nolint:staticcheck // It does not know the embed option yet.
type toolCall struct {
	Rest   jsontext.Value `json:",embed"`
	Params struct {
		Name      string         `json:"name"`
		Rest      jsontext.Value `json:",embed"`
		Arguments struct {
			Key  string         `json:"idempotencyKey"`
			Rest jsontext.Value `json:",embed"`
		} `json:"arguments"`
	} `json:"params"`
}

// giveKey makes the call a keyed write, and reports whether that is news. The
// key goes in the arguments, the one place that the tool's schema vouches for.
//
// A call that repeats an unsettled one inherits its key: a host that timed out
// has hidden the key from the agent, whose retry would otherwise pay twice.
func (c *call) giveKey() bool {
	var m toolCall
	if c.keyed != nil || c.method != mcpcore.MethodCallTool || json.Unmarshal(c.message, &m) != nil {
		return false // the server will say what is wrong with a malformed call
	}
	arguments := &m.Params.Arguments
	given, f := strings.TrimSpace(arguments.Key), fingerprintOf(m.Params.Name, arguments.Rest)
	own := cmp.Or(given, metaKey(arguments.Rest), metaKey(m.Params.Rest))
	earlier := c.unsettled.take(f, own)
	w := &keyedWrite{message: c.message, key: cmp.Or(own, earlier, rand.Text()), fingerprint: f, repeats: earlier != "", merged: earlier != "" && own == ""}
	if given == "" {
		arguments.Key = w.key
		// This cannot fail on what was just read.
		w.message, _ = json.Marshal(m, jsontext.PreserveRawStrings(true))
	}
	c.keyed = w
	return true
}

// keepKey remembers the key of a write that may have run without the agent knowing.
func (c *call) keepKey(cancelled bool) {
	if w := c.keyed; w != nil && (cancelled || !c.succeeded && (c.unsure || w.repeats)) {
		c.unsettled.add(w.fingerprint, w.key)
	}
}

const mergeNotice = `{"type":"text","text":"An identical call was cut off earlier, so this one was taken as its retry, and the two count as one. If you meant a second action, call again."}`

// ownUp adds to the result of a merged write that it may be the earlier call's.
// The bridge cannot tell a retry from a second action, and the agent can.
//
//nolint:staticcheck // It does not know the embed option yet.
func (c *call) ownUp(answer jsontext.Value) jsontext.Value {
	var m struct {
		Rest   jsontext.Value `json:",embed"`
		Result struct {
			Content []jsontext.Value `json:"content"`
			Rest    jsontext.Value   `json:",embed"`
		} `json:"result"`
	}
	if c.keyed == nil || !c.keyed.merged || client.Member(answer, "result") == nil || json.Unmarshal(answer, &m) != nil {
		return answer
	}
	m.Result.Content = append(m.Result.Content, jsontext.Value(mergeNotice))
	answer, _ = json.Marshal(m, jsontext.PreserveRawStrings(true)) // This cannot fail on what was just read.
	return answer
}

func metaKey(object jsontext.Value) string {
	return strings.TrimSpace(client.Text(object, "_meta", keyArgument))
}
