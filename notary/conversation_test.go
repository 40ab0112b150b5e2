package notary

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcpgate/mcpcore"
	"mcpgate/sandbox"
)

func TestConversations(t *testing.T) {
	const (
		legacy  = `"id":1,"result":{"protocolVersion":"2025-11-25"}`
		modern  = `"id":1,"result":{"supportedVersions":["2026-07-28"],"instructions":"a<!-- b -->"}`
		changed = `"method":"notifications/tools/list_changed"`
	)
	page := func(id int, tools, more string) string {
		return fmt.Sprintf(`"id":%d,"result":{"tools":[%s]%s}`, id, tools, more)
	}
	for _, tc := range []struct {
		version  mcpcore.Version
		messages []string
		want     string
	}{
		{mcpcore.V20260728, []string{modern, page(2, `{"name":"a"}`, `,"nextCursor":""`), page(3, `{"name":"b"}`, "")}, "a b [{  /instructions html_comment}]"},
		{mcpcore.V20251125, []string{legacy, page(2, `{"name":"a"}`, `,"nextCursor":""`)}, "a []"},
		{mcpcore.V20251125, []string{legacy, page(2, `{"name":"a","x":{"y\u202e":1}}`, ""), changed, page(3, `{"name":"b"}`, "")}, "b [{ a /x/y bidi_control}]"},
		{mcpcore.V20251125, []string{legacy, `"id":2,"error":{"code":-32601}`}, "[]"},
		{mcpcore.V20251125, []string{legacy, `"id":2,"error":{"code":-32000}`}, "is an error"},
		{mcpcore.V20251125, []string{legacy, page(7, "", "")}, "did not answer"},
		{mcpcore.V20251125, []string{legacy, page(2, `{"name":"a"},{"name":"a","title":"b"}`, "")}, "shares its name"},
		{mcpcore.V20251125, []string{legacy, page(2, `{"name":"a","title":"b","title":"c"}`, "")}, "malformed"},
		{mcpcore.V20251125, append([]string{legacy}, strings.Fields(strings.Repeat(changed+" ", maxRequests))...), "never stops changing"},
	} {
		c := conversation{version: tc.version}
		c.take(sandbox.Turn{})
		for _, message := range tc.messages {
			c.take(sandbox.Turn{Output: []byte("a log line\n{\"jsonrpc\":")})
			c.take(sandbox.Turn{Output: []byte(`"2.0",` + message + "}\r\n")})
		}
		var got strings.Builder
		for _, tool := range c.signedTools() {
			got.WriteString(tool.Name + " ")
		}
		if c.tools == nil && !strings.Contains(c.problem, tc.want) || c.tools != nil && got.String()+fmt.Sprint(c.hidden) != tc.want {
			t.Errorf("want %q, got %s%v, %q", tc.want, &got, c.hidden, c.problem)
		}
	}
}

func TestACommandIsEndedAsAClientWould(t *testing.T) {
	c := conversation{version: mcpcore.V20251125}
	c.take(sandbox.Turn{})
	var got []string
	for idle := sandbox.IdleInterval; c.ending != killed && idle < time.Minute; idle += sandbox.IdleInterval {
		if reply := c.take(sandbox.Turn{Idle: true}); reply.CloseInput || reply.Signal != 0 {
			got = append(got, fmt.Sprintf("%v %v %d", idle, reply.CloseInput, reply.Signal))
		}
	}
	if want := "2s true 0, 3s false 15, 3.3s false 9"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}

	flood := conversation{version: mcpcore.V20251125}
	flood.take(sandbox.Turn{})
	if reply := flood.take(sandbox.Turn{Output: make([]byte, maxStdoutBytes+1)}); reply.Signal != syscall.SIGKILL || !flood.flooded() {
		t.Errorf("after a flood: %+v", reply)
	}
}
