package bridge

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/client"
	"mcpgate/mcpcore"
)

const keyArgument = "idempotencyKey"

// A keyedWrite is a tool call that the server will carry out once, however often it is sent.
type keyedWrite struct {
	message     jsontext.Value
	key         string
	fingerprint [sha256.Size]byte
	// inherited is set when the same call was left unsettled before.
	inherited bool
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
	w := &keyedWrite{message: c.message, key: strings.TrimSpace(arguments.Key), fingerprint: fingerprint(m.Params.Name, arguments.Rest)}
	earlier, inherited := c.unsettled.LoadAndDelete(w.fingerprint)
	if w.inherited = inherited; w.key == "" {
		unsettled, _ := earlier.(string)
		w.key = cmp.Or(metaKey(arguments.Rest), metaKey(m.Params.Rest), unsettled, rand.Text())
		arguments.Key = w.key
		// This cannot fail on what was just read.
		w.message, _ = json.Marshal(m, jsontext.PreserveRawStrings(true))
	}
	c.keyed = w
	return true
}

// keepKey remembers the key of a write that may have run without the agent knowing.
func (c *call) keepKey() {
	if w := c.keyed; w != nil && (c.unsure || w.inherited) {
		c.unsettled.Store(w.fingerprint, w.key)
	}
}

func metaKey(object jsontext.Value) string {
	return strings.TrimSpace(client.Text(object, "_meta", keyArgument))
}

// fingerprint is blind to spacing and to the order of keys.
func fingerprint(tool string, arguments jsontext.Value) [sha256.Size]byte {
	arguments = arguments.Clone()
	_ = arguments.Format(jsontext.ReorderRawObjects(true)) // fails only where there are none
	return sha256.Sum256(append([]byte(portable(tool)+"\x00"), arguments...))
}
