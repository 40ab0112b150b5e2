package redact

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

func paths(t testing.TB, texts ...string) (parsed []*Path) {
	t.Helper()
	for _, text := range texts {
		path, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, path)
	}
	return parsed
}

// filterOf reads entries such as "hide $.a | $.b; keep $.c".
func filterOf(t testing.TB, entries string) *Filter {
	t.Helper()
	var f Filter
	for entry := range strings.SplitSeq(entries, "; ") {
		verb, list, _ := strings.Cut(entry, " ")
		if parsed := paths(t, strings.Split(list, " | ")...); verb == "hide" {
			f.Add(parsed, nil)
		} else {
			f.Add(nil, parsed)
		}
	}
	return &f
}

func quoted(text string) string { return string(mcpcore.String(text)) }

func TestParseSaysWhatToWrite(t *testing.T) {
	for text, want := range map[string]string{"ssn": "$..name", "": "starts with $", "$.first-name": "$['first-name']", "$[?@.a=1]": "position"} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

func TestFilterValue(t *testing.T) {
	for _, c := range []struct{ name, entries, value, want string }{
		{"order and digits", "hide $..ssn", `{"z":1.50,"ssn":1,"a":[{"n":12345678901234567890e0,"ssn":2}]}`, `{"z":1.50,"a":[{"n":12345678901234567890e0}]}`},
		{"nothing to hide", "hide $..ssn", "{ \"a\": [1, 2] }", "{ \"a\": [1, 2] }"},
		{"a repeated key", "hide $.a.ssn", `{"a":{"ssn":1,"ssn":2},"a":{"ssn":3}}`, `{"a":{},"a":{}}`},
		{"an escaped key", "hide $.ssn", `{"\u0073sn":1,"SSN":2}`, `{"SSN":2}`},
		{"JSON in a string", "hide $.a.ssn", `{"a":"\ufeff {\"ssn\":1,\"b\":2}\n"}`, `{"a":"{\"b\":2}"}`},
		{"JSON quoted twice", "hide $..ssn", quoted(quoted(`{"ssn":1,"b":2}`)), quoted(quoted(`{"b":2}`))},
		{"a string that only starts like JSON", "hide $..ssn", `["[draft] a"]`, `["[draft] a"]`},
		{"a name inside a word", "hide $..ssn", `["[draft] classname, ssn_kind"]`, `["[draft] classname, ssn_kind"]`},
		{"invalid JSON off the path", "hide $.a.ssn | $..[?@.private]", `{"b":"{ssn: 1}"}`, `{"b":"{ssn: 1}"}`},
		{"invalid JSON that is not kept", "keep $.id; hide $..ssn", `{"id":1,"b":"{ssn: 1}"}`, `{"id":1}`},
		{"everything", "hide $", `[1]`, `[]`},
		{"a number", "hide $..ssn", `7`, `7`},
		{"paths see the answer as it came", "hide $[0]; hide $[0] | $[-1]", `[1,2,3]`, `[2]`},
		{"keep", "keep $.items[*].id | $.next", `{"n":1,"items":[{"id":1,"x":2},{"x":3},4],"next":{"a":[]}}`, `{"items":[{"id":1}],"next":{"a":[]}}`},
		{"keep nothing", "keep $.id", `[{"id":1}]`, `[]`},
		{"every keep applies", "keep $.a | $.b; keep $.a.x | $.c", `{"a":{"x":1,"y":2},"b":3,"c":4}`, `{"a":{"x":1}}`},
		{"hide inside keep", "keep $.a; hide $..ssn", `{"a":{"ssn":1},"b":2}`, `{"a":{}}`},
		{"a test of a field that is not kept", "keep $[*].id; hide $[?@.private==true]", `[{"id":1,"private":true},{"id":2}]`, `[{"id":2}]`},
		{"a test of the root", "hide $.a[?@.by != $.me]", `{"me":1,"a":[{"by":1},{"by":2}]}`, `{"me":1,"a":[{"by":1}]}`},
		{"a test at any depth", "hide $..[?@.private]", `{"a":[{"private":1},{"b":"[{\"private\":1},2]"}]}`, `{"a":[{"b":"[2]"}]}`},
		{"keep in a string", "keep $.a.id", `{"a":"{\"id\":1,\"x\":2}","b":"{\"id\":1}"}`, `{"a":"{\"id\":1}"}`},
	} {
		if got, err := filterOf(t, c.entries).Value([]byte(c.value), nil); string(got) != c.want {
			t.Errorf("%s: %s, %v; want %s", c.name, got, err, c.want)
		}
	}
}

func nested(depth int, inner string) string {
	return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
}

func TestFilterRefusesWhatItCannotCheck(t *testing.T) {
	for _, c := range []struct {
		entries, value string
		want           error
	}{
		{"hide $..ssn", `"ssn: 1"`, ErrNotJSON},
		{"hide $..ssn", quoted(`{"ssn":1`), ErrNotJSON},
		{"hide $..ssn", quoted(`{"a":1}` + "\n" + `{"ssn":1}`), ErrNotJSON},
		{"keep $.id", `7`, ErrNotJSON},
		{"hide $..ssn", nested(1, quoted(`{"a":NaN,"ssn":1}`)), errMalformed},
		{"hide $..ssn", nested(1, quoted(`{"a":1}`+"\n"+`{"ssn":1}`)), errMalformed},
		{"hide $..ssn", nested(1, quoted(quoted(` [{'ssn': 1}]`))), errMalformed},
		{"hide $..número", nested(1, quoted(`{"n\u00famero":NaN}`)), errMalformed},
		{"hide $..[?@.private]", nested(1, quoted(`[{"private":NaN}]`)), errMalformed},
		{"hide $.a[*]", `{"a":"[1,NaN]"}`, errMalformed},
		{"hide $[?@.private]", `[{"private":true,"private":false}]`, errAmbiguous},
		{"hide $[?@.private]", nested(2, strings.Repeat("{},", maxDecodedBytes/bytesPerObject)+"1"), errTooComplex},
		{"hide $..ssn", nested(maxDepth+2, "1"), errTooComplex},
		{"hide $..ssn", "[" + quoted(quoted(quoted(quoted(quoted(`{"ssn":1}`))))) + "]", errTooComplex},
	} {
		if got, err := filterOf(t, c.entries).Value([]byte(c.value), nil); got != nil || !errors.Is(err, c.want) {
			t.Errorf("%s on %.40s: %.40s, %v; want %v", c.entries, c.value, got, err, c.want)
		}
	}
	f := filterOf(t, "hide $..ssn")
	f.bytesRead = maxReadBytes - 10
	if _, err := f.Value([]byte(nested(4, "1")), nil); !errors.Is(err, errTooComplex) {
		t.Errorf("over the limit of work: %v", err)
	}
}

func content(texts ...string) string {
	var blocks []jsontext.Value
	for _, text := range texts {
		blocks = append(blocks, textBlock(text))
	}
	return `"content":` + string(mcpcore.Array(blocks))
}

func result(structured string, texts ...string) string {
	if structured == "" {
		return "{" + content(texts...) + "}"
	}
	return "{" + content(texts...) + `,"structuredContent":` + structured + "}"
}

func TestFilterResult(t *testing.T) {
	const full, bare = `{"id":1,"ssn":2}`, `{"id":1}`
	resource := func(text string) string { return `{"uri":"a:b","text":` + quoted(text) + `}` }
	message := func(text string) string {
		return `{"messages":[{"role":"user","content":` + string(textBlock(text)) + `}]}`
	}
	for _, c := range []struct{ name, entries, method, result, want string }{
		{"both copies", "hide $.ssn", "tools/call", result(full, full), result(bare, bare)},
		{"only structuredContent", "hide $.ssn", "tools/call", `{"structuredContent":` + full + `}`, result(bare, bare)},
		{"a second block", "hide $.ssn", "tools/call", result(full, full, `{"next":2}`), result(bare, bare, `{"next":2}`)},
		{"prose beside it", "hide $.ssn", "tools/call", result(full, "Her number is 2."), result(bare, bare, textLeftOut)},
		{"a copy of another shape", "hide $.all[*].ssn", "tools/call", result(`{"all":[`+full+`]}`, "["+full+"]"), result(`{"all":[`+bare+`]}`, `{"all":[`+bare+`]}`)},
		{"FastMCP's string", "hide $.ssn", "tools/call", result(`{"result":`+quoted(full)+`}`, full), result(`{"result":`+quoted(bare)+`}`, bare)},
		{"FastMCP's list", "keep $.id", "tools/call", result(`{"result":[`+full+`,`+full+`]}`, full, full), result(`{"result":[`+bare+`,`+bare+`]}`, bare, bare)},
		{"a repeated text", "hide $.ssn", "tools/call", result(`{"content":`+quoted(full)+`}`, full), result(`{"content":`+quoted(bare)+`}`, bare)},
		{
			"members that could hold anything", "hide $.ssn", "tools/call",
			`{"_meta":{"a":2,"mcpgate/notRun":true},"extra":2,"isError":false,"isError":true,"content":[{"type":"text","text":"{}","text":"2","_meta":{"a":2},` +
				`"annotations":{"audience":["user","2"],"a":2}}],"content":[2]}`,
			`{"_meta":{"mcpgate/notRun":true},"content":[{"type":"text","text":"{}","annotations":{"audience":["user"]}}],"isError":true}`,
		},
		{"an embedded resource", "hide $.ssn", "tools/call", `{"content":[{"type":"resource","resource":` + resource(full) + `}]}`, `{"content":[{"type":"resource","resource":` + resource(bare) + `}]}`},
		{"a resource", "hide $.ssn", "resources/read", `{"_meta":{"a":2},"contents":[` + resource(full) + `]}`, `{"contents":[` + resource(bare) + `]}`},
		{"a prompt", "hide $.ssn", "prompts/get", message(full), message(bare)},

		{"prose", "hide $.ssn", "tools/call", result("", full, "Her number is 2."), ""},
		{"FastMCP's prose", "hide $..ssn", "tools/call", result(`{"result":"ssn: 2"}`, "ssn: 2"), ""},
		{"FastMCP's list of prose", "hide $..ssn", "tools/call", result(`{"result":["id: 1, ssn: 2"]}`, "id: 1, ssn: 2"), ""},
		{"repeated prose", "hide $..ssn", "tools/call", result(`{"content":"ssn: 2"}`, "ssn: 2"), ""},
		{"an image", "hide $.ssn", "tools/call", `{"structuredContent":{},"content":[{"type":"image","data":"AA=="}]}`, ""},
		{"a link", "hide $.ssn", "tools/call", `{"content":[{"type":"resource_link","uri":"a:2","name":"2"}]}`, ""},
		{"a blob", "hide $.ssn", "resources/read", `{"contents":[{"uri":"a:b","blob":"AA=="}]}`, ""},
		{"a prompt in prose", "hide $.ssn", "prompts/get", message("Her number is 2."), ""},
		{"completions", "hide $.ssn", "completion/complete", `{"completion":{"values":["2"]}}`, ""},
	} {
		got, err := filterOf(t, c.entries).Result(c.method, []byte(c.result))
		if string(got) != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: %s, %v\nwant %s", c.name, got, err, c.want)
		}
	}
}

// employees returns a page of records, of about the given size.
func employees(size int) jsontext.Value {
	out := []byte(`{"items":[`)
	for i := 0; len(out) < size-300; i++ {
		out = fmt.Appendf(out, `{"id":%d,"name":"Employee %d","ssn":"123-45-%04d","private":%t,"address":{"street":"%d Main Street","city":"Springfield"},"tags":["a","b"]},`, i, i, i%10000, i%7 == 0, i)
	}
	return append(out[:len(out)-1], `],"next":"abc"}`...)
}

type benchmark struct {
	name, entries string
	value         jsontext.Value
}

func largeValues() (records, zeros, deep jsontext.Value) {
	const size = mcpcore.MaxAnswerBytes - 1000
	return employees(size), []byte(nested(1, strings.Repeat("0,", size/2)+"0")), []byte(nested(200, strings.Repeat("0,", size/2)+"0"))
}

func BenchmarkFilter(b *testing.B) {
	records, zeros, deep := largeValues()
	for _, c := range []benchmark{
		{"4KiB", "hide $..ssn", employees(4 << 10)},
		{"8MiB", "hide $..ssn", records},
		{"8MiB_keep", "keep $.items[*].id", records},
		{"8MiB_test", "hide $.items[?@.private==true]", records},
		{"8MiB_test_anywhere", "hide $..[?@.private==true]", records},
		{"8MiB_zeros", "hide $..ssn", zeros},
		{"8MiB_deep_zeros", "hide $..ssn", deep},
		{"8MiB_deep_zeros_test_anywhere", "hide $..[?@.private==true]", deep},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := filterOf(b, c.entries).Value(c.value, nil); (err != nil) != strings.Contains(c.name, "deep") {
					b.Fatal(err)
				}
			}
		})
	}
}
