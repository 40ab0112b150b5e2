package bridge

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

const keyArgument = "idempotencyKey"

// A keyedWrite is a tool call that the server will carry out once, however often it is sent.
type keyedWrite struct {
	message     jsontext.Value
	key         string
	fingerprint fingerprint
	// isRetry is set when an identical call had an unknown outcome before.
	isRetry bool
	// merged is set when the bridge, and not the caller, gave both calls the same key.
	merged bool
}

// toolCall decodes a message as far as its key, and keeps the rest raw.
//
//nolint:staticcheck // The linter does not know the embed option.
type toolCall struct {
	Rest   jsontext.Value `json:",embed"`
	Params struct {
		Name      string         `json:"name"`
		Rest      jsontext.Value `json:",embed"`
		Arguments keyedArguments `json:"arguments"`
	} `json:"params"`
}

//nolint:staticcheck // The linter does not know the embed option.
type keyedArguments struct {
	Key  string         `json:"idempotencyKey"`
	Rest jsontext.Value `json:",embed"`
}

// addKey makes the call a keyed write. It reports false if the call is one already,
// or cannot be one. The key goes in the arguments, since the tool's schema shows
// that the server reads it there.
//
// A call that repeats a write with an unknown outcome gets that write's key. When
// a host times out, the agent never sees the key, and its retry would run twice.
func (c *call) addKey(unknown *unknownWrites) bool {
	if c.keyed != nil || c.method != mcpcore.MethodCallTool {
		return false
	}
	var m toolCall
	if json.Unmarshal(c.message, &m) != nil {
		return false // The server will say what is wrong with a malformed call.
	}
	arguments := &m.Params.Arguments
	name, own := m.Params.Name, *arguments
	if name == mcpcore.CallTool && (c.tool == nil || c.tool.wrapped) {
		// The write is that of the tool which call_tool names, and a key in its own arguments wins.
		name, own = client.Text(arguments.Rest, "name"), keyedArguments{}
		if inner := client.Member(arguments.Rest, "arguments"); inner != nil && json.Unmarshal(inner, &own) != nil {
			return false
		}
	}
	argumentKey := cmp.Or(strings.TrimSpace(own.Key), strings.TrimSpace(arguments.Key))
	callerKey := cmp.Or(argumentKey, metaKey(own.Rest), metaKey(arguments.Rest), metaKey(m.Params.Rest))
	f := fingerprintOf(name, own.Rest)
	earlierKey := unknown.take(f, callerKey)
	c.keyed = &keyedWrite{
		message:     c.message,
		key:         cmp.Or(callerKey, earlierKey, rand.Text()),
		fingerprint: f,
		isRetry:     earlierKey != "",
		merged:      earlierKey != "" && callerKey == "",
	}
	if argumentKey == "" {
		arguments.Key = c.keyed.key
		c.keyed.message, _ = json.Marshal(m, jsontext.PreserveRawStrings(true)) // This cannot fail on what was just read.
	}
	return true
}

// needsKeySaved reports whether the call is a keyed write that may have run without
// the agent knowing. The agent sees no response to a cancelled call, even a success.
func (c *call) needsKeySaved(cancelled bool) bool {
	if c.keyed == nil {
		return false
	}
	return cancelled || (!c.succeeded && (c.mayHaveRun || c.keyed.isRetry))
}

const mergeNotice = `{"type":"text","text":"An identical call was cut off earlier, so this one was taken as its retry, and the two count as one. If you meant a second action, call again."}`

// withMergeNotice adds mergeNotice to the result of a merged write. Only the agent
// knows whether it meant a retry or a second action.
//
//nolint:staticcheck // The linter does not know the embed option.
func (c *call) withMergeNotice(response jsontext.Value) jsontext.Value {
	var m struct {
		Rest   jsontext.Value `json:",embed"`
		Result struct {
			Content []jsontext.Value `json:"content"`
			Rest    jsontext.Value   `json:",embed"`
		} `json:"result"`
	}
	if c.keyed == nil || !c.keyed.merged || client.Member(response, "result") == nil || json.Unmarshal(response, &m) != nil {
		return response
	}
	m.Result.Content = append(m.Result.Content, jsontext.Value(mergeNotice))
	response, _ = json.Marshal(m, jsontext.PreserveRawStrings(true)) // This cannot fail on what was just read.
	return response
}

func metaKey(object jsontext.Value) string {
	return strings.TrimSpace(client.Text(object, "_meta", keyArgument))
}

// A fingerprint is equal for two calls that differ only in spacing and in the order of members.
type fingerprint [sha256.Size]byte

func fingerprintOf(tool string, arguments jsontext.Value) fingerprint {
	arguments = arguments.Clone()
	_ = arguments.Format(jsontext.ReorderRawObjects(true)) // This fails only if there are no arguments.
	return sha256.Sum256(append([]byte(catalog.PortableName(tool)+"\x00"), arguments...))
}

// keyTTL is how long the gateway remembers an idempotency key.
const keyTTL = 24 * time.Hour

// unknownWrites holds the keys of writes that may have run without the agent
// knowing. Identical writes have an entry each, since the agent may have meant both.
type unknownWrites struct {
	mu     sync.Mutex
	writes []unknownWrite
}

type unknownWrite struct {
	fingerprint fingerprint
	key         string
	since       time.Time
}

func (u *unknownWrites) add(f fingerprint, key string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.writes = append(u.writes, unknownWrite{f, key, time.Now()})
}

// take removes the write that a call repeats and returns its key, or returns "".
// Of several identical writes, it prefers the one with callerKey, then the oldest.
func (u *unknownWrites) take(f fingerprint, callerKey string) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.writes = slices.DeleteFunc(u.writes, func(w unknownWrite) bool { return time.Since(w.since) > keyTTL })
	i := slices.IndexFunc(u.writes, func(w unknownWrite) bool { return w.fingerprint == f && w.key == callerKey })
	if i < 0 {
		i = slices.IndexFunc(u.writes, func(w unknownWrite) bool { return w.fingerprint == f })
	}
	if i < 0 {
		return ""
	}
	key := u.writes[i].key
	u.writes = slices.Delete(u.writes, i, i+1)
	return key
}
