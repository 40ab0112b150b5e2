package mcpcore

import (
	"strings"
	"testing"
)

func TestPassRendersAResultInTheClientsVersion(t *testing.T) {
	const opening = `"resultType":"complete","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"gate","version":"1"}`
	for name, c := range map[string]struct{ method, result, legacy, modern string }{
		"nothing":       {MethodComplete, `{}`, `{}`, `{` + opening + `}}`},
		"only _meta":    {MethodComplete, `{"_meta":{"a":1,"mcpgate/replayed":true}}`, `{"_meta":{"a":1}}`, `{` + opening + `,"a":1}}`},
		"nulls":         {MethodCallTool, `{"content":[],"isError":null,"_meta":null}`, `{"content":[]}`, `{` + opening + `},"content":[]}`},
		"a line break":  {MethodCallTool, "{\"content\":[\n]}", `{"content":[]}`, `{` + opening + `},"content":[]}`},
		"a legacy read": {MethodReadResource, `{"contents":[]}`, `{"contents":[]}`, `{` + opening + `},"contents":[],"ttlMs":0,"cacheScope":"private"}`},
		"only an array": {
			MethodCallTool, `{"structuredContent":[1]}`,
			`{"content":[{"type":"text","text":"[1]"}]}`, `{` + opening + `},"structuredContent":[1],"content":[{"type":"text","text":"[1]"}]}`,
		},
	} {
		for version, want := range map[Version]string{V20251125: c.legacy, V20260728: c.modern} {
			r := Replier{Server: Server{"gate", "1"}, Version: version, ID: []byte("1")}
			got := strings.TrimPrefix(string(r.Pass(c.method, []byte(c.result)).Body), `{"jsonrpc":"2.0","id":1,"result":`)
			if got != want+"}" {
				t.Errorf("%s in %s:\ngot  %s\nwant %s}", name, version, got, want)
			}
		}
	}
}
