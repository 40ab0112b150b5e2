package gate

import (
	"strings"
	"testing"

	"mcpgate/catalog/catalogfile"
	"mcpgate/mcpcore"
)

func TestAnswersKeepTheirLettersInAnyCharset(t *testing.T) {
	for _, c := range []struct{ contentType, body, want string }{
		{"application/json; charset=ISO-8859-1", "{\"a\":\"caf\xe9\"}", `{"a":"café"}`},
		{"application/json; charset=ISO-8859-1", `{"a":"café"}`, `{"a":"café"}`},
		{"application/json; charset=Shift_JIS", "[\"\x95\x5c\"]", `["表"]`},
		{"application/json; charset=utf-16", "\xff\xfe[\x001\x00]\x00", `[1]`},
		{"text/plain; charset=windows-1252", "[\"\x80\"]", `["€"]`},
		{"text/plain; charset=windows-1252", "5 \x80", `"5 €"`},
	} {
		if got, err := decodeBody(mcpcore.Headers{{Name: "content-type", Value: c.contentType}}, []byte(c.body)); string(got) != c.want {
			t.Errorf("%q as %s became %q, %v", c.body, c.contentType, got, err)
		}
	}
}

func TestHEADOfALargeFileIsNoLargeAnswer(t *testing.T) {
	tools, err := catalogfile.Load("files.yaml", []byte("{name: files, tools: [{name: exists, description: Looks., route: HEAD /file}]}"))
	if err != nil {
		t.Fatal(err)
	}
	b := newBench(t, roomy)
	open, _ := b.gate.route("/open")
	open.Catalog = tools.Catalog
	x, _ := b.send("POST", "/open", nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"exists"}}`)
	reply := respond(x, Response{Status: 200, Headers: mcpcore.Headers{{Name: "content-length", Value: "99999999"}}}, "")
	if !strings.Contains(string(reply.Body), `"text":"{}"`) {
		t.Errorf("got %s", reply.Body)
	}
}
