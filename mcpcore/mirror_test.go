package mcpcore

import "testing"

func TestMirroredArgument(t *testing.T) {
	const unsent = "(none)"
	for _, tc := range []struct {
		value, header string
		agree         bool
	}{
		{`"eu"`, "eu", true},
		{`"eu"`, " eu ", true},
		{`"eu"`, "EU", false},
		{`"eu"`, unsent, false},
		{`""`, "", true},
		{`"é"`, "=?base64?w6k=?=", true},
		{`"é"`, "=?base64?w6k?=", false},
		{`"=?base64?x"`, "=?base64?x", true},
		{`42`, "42.0", true},
		{`42`, "43", false},
		{`42`, "4x", false},
		{`true`, "true", true},
		{`null`, unsent, true},
		{`null`, "null", false},
	} {
		var h Headers
		if tc.header != unsent {
			h = Headers{{"mcp-param-region", tc.header}}
		}
		err := MirroredArgument{"Region", []string{"where", "region"}}.Check(h, []byte(`{"where":{"region":`+tc.value+`}}`))
		if (err == nil) != tc.agree {
			t.Errorf("argument %s, header %q: %v", tc.value, tc.header, err)
		}
	}
}
