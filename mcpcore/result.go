package mcpcore

import (
	"bytes"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// The replies here are the frequent and the large ones. They are put together
// from JSON that is known to be valid, which an encoder would read all over again.

// Tools answers tools/list with one page of definitions.
func (r *Replier) Tools(definitions []jsontext.Value, nextCursor string) Reply {
	size := len(nextCursor)
	for _, definition := range definitions {
		size += len(definition) + 1
	}
	out := r.openResult(size, false)
	if r.Version.Modern() {
		out = append(out, `"ttlMs":60000,"cacheScope":"private",`...) // the list depends on the caller
	}
	out = append(out, `"tools":[`...)
	for i, definition := range definitions {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, definition...)
	}
	if out = append(out, ']'); nextCursor != "" {
		out, _ = jsontext.AppendQuote(append(out, `,"nextCursor":`...), nextCursor)
	}
	return JSON(http.StatusOK, append(out, "}}"...))
}

// Result answers a tool call with the tool's value, which is any JSON that [Lenient] reads.
func (r *Replier) Result(value jsontext.Value) Reply { return r.toolResult(value, false) }

// Replay is [Replier.Result] for a value that an earlier call produced.
func (r *Replier) Replay(value jsontext.Value) Reply {
	reply := r.toolResult(value, true)
	reply.Headers.Add("idempotent-replayed", "true")
	return reply
}

func (r *Replier) toolResult(value jsontext.Value, replayed bool) Reply {
	if r.Form == KenweaDirect {
		return JSON(http.StatusOK, append(appendClean(r.open(len(value)), value), '}'))
	}
	out := r.openResult(len(value)*9/4, replayed) // twice over, and once with escapes
	if value.Kind() == '"' {
		out = appendClean(append(out, openText...), value)
		return JSON(http.StatusOK, append(out, "}]}}"...))
	}
	out = appendText(out, value)
	// Before the modern era anything but an object makes clients throw.
	if r.Version.Modern() || r.Version >= V20250618 && value.Kind() == '{' {
		out = appendClean(append(out, `,"structuredContent":`...), value)
	}
	return JSON(http.StatusOK, append(out, "}}"...))
}

func (r *Replier) toolError(text []byte) Reply {
	return JSON(http.StatusOK, append(appendText(r.openResult(2*len(text), false), text), `,"isError":true}}`...))
}

// open begins a reply, with room for a result of size bytes.
func (r *Replier) open(size int) []byte {
	out := append(make([]byte, 0, size+len(r.ID)+256), `{"jsonrpc":"2.0","id":`...)
	return append(append(out, r.ID...), `,"result":`...)
}

// openResult begins the result too. Only the modern era defines resultType,
// and some clients of the older one refuse it.
func (r *Replier) openResult(size int, replayed bool) []byte {
	out := append(r.open(size), '{')
	if r.Version.Modern() {
		out = append(out, `"resultType":"complete","_meta":{"io.modelcontextprotocol/serverInfo":{"name":`...)
		out, _ = jsontext.AppendQuote(out, r.Server.Name)
		out, _ = jsontext.AppendQuote(append(out, `,"version":`...), r.Server.Version)
		if out = append(out, '}'); replayed {
			out = append(out, `,"mcpgate/replayed":true`...)
		}
		return append(out, "},"...)
	}
	if replayed {
		out = append(out, `"_meta":{"mcpgate/replayed":true},`...)
	}
	return out
}

const openText = `"content":[{"type":"text","text":`

func appendText(out, text []byte) []byte {
	out, _ = jsontext.AppendQuote(append(out, openText...), text) // bad UTF-8 is replaced
	return append(out, "}]"...)
}

var unclean = [][]byte{[]byte("\n"), []byte("\r"), []byte(`\ud`), []byte(`\uD`)}

// appendClean copies a value, unless it is laid out on lines or may hold what
// strict clients refuse: bad UTF-8, or half of a surrogate pair.
func appendClean(out []byte, value jsontext.Value) []byte {
	if utf8.Valid(value) && !slices.ContainsFunc(unclean, func(mark []byte) bool { return bytes.Contains(value, mark) }) {
		return append(out, value...)
	}
	return append(out, marshal(value)...)
}
