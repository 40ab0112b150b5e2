package mcpcore

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Pass renders another MCP server's result for a method, in this client's version.
// It changes only what the versions disagree on, and what would name that server or
// let a cache share the result among callers. The result must be valid under [Lenient].
func (r *Replier) Pass(method string, result jsontext.Value) Reply {
	return r.pass(method, result, false)
}

// PassReplay is [Replier.Pass] for the result of an earlier tool call.
func (r *Replier) PassReplay(result jsontext.Value) Reply {
	return markReplayed(r.pass(MethodCallTool, result, true))
}

func (r *Replier) pass(method string, result jsontext.Value, replayed bool) Reply {
	resultType, meta := resultComplete, replayMeta(replayed)
	var rest Object
	var content, ttl jsontext.Value
	for name, value := range Members(result) {
		switch name := string(name); {
		case absent(value) && name != "structuredContent", name == "cacheScope": // clients refuse a null for an optional member
		case name == "resultType":
			resultType = value
		case name == "_meta":
			addServerMeta(&meta, value)
		case name == "ttlMs":
			ttl = value
		case name == "content" && method == MethodCallTool:
			content = value
		case name == "structuredContent" && value.Kind() != '{' && !r.Version.Modern(): // legacy clients throw on it
		default:
			rest.Add(name, value)
		}
	}

	complete := bytes.Equal(resultType, resultComplete)
	if method == MethodCallTool && complete {
		content = completeContent(content, result, replayed)
	}
	rest.Add("content", content)
	if method == MethodReadResource && complete && r.Version.Modern() {
		if ttl.Kind() != '0' {
			ttl = jsontext.Value("0")
		}
		rest.Add("ttlMs", ttl)
		rest.Add("cacheScope", []byte(`"private"`))
	}

	out := r.openResult(len(result)+len(replayNotice), resultType, meta)
	if rest.IsEmpty() {
		return JSON(http.StatusOK, append(bytes.TrimSuffix(out, []byte(",")), "}}"...))
	}
	opening := len(out)
	out = slices.Delete(appendClean(out, rest.JSON()), opening, opening+1) // openResult has written the brace
	return JSON(http.StatusOK, append(out, '}'))
}

// addServerMeta copies a result's _meta, but for the members that the gateway writes itself.
func addServerMeta(meta *Object, from jsontext.Value) {
	for name, value := range Members(from) {
		if name := string(name); name != metaServerInfo && name != metaReplayed {
			meta.Add(name, appendClean(nil, value))
		}
	}
}

// completeContent gives a tool's result the content that clients require, and adds the notice of a replay.
func completeContent(content, result jsontext.Value, replayed bool) jsontext.Value {
	if content.Kind() == '[' && !replayed {
		return content
	}
	blocks := slices.Collect(Items(content))
	if content.Kind() != '[' {
		if structured := Select(result, []string{"structuredContent"}); !absent(structured) {
			blocks = append(blocks, slices.Concat([]byte(`{"type":"text","text":`), String(string(structured)), []byte("}")))
		}
	}
	if replayed {
		blocks = append(blocks, jsontext.Value(replayNotice))
	}
	return Array(blocks)
}
