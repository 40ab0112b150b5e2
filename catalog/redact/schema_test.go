package redact

import "testing"

func TestLoosen(t *testing.T) {
	byName, byPosition, shorten := Changes{Hide: paths(t, "$..ssn")}, Changes{Hide: paths(t, "$.a[0]")}, Changes{Shorten: true}
	for _, c := range []struct {
		changes      Changes
		schema, want string
	}{
		{Changes{}, `{"required":["a"],"not":{}}`, `{"required":["a"],"not":{}}`},
		{byName, `{"required":["id","ssn"],"minItems":1,"format":"date-time","minProperties":2}`, `{"required":["id"],"minItems":1,"format":"date-time"}`},
		{shorten, `{"required":["id"],"minItems":1,"format":"uri","pattern":"a$","maxLength":9,"x-a":1}`, `{"maxLength":9,"x-a":1}`},
		{shorten, `{"properties":{"required":{"enum":["a",1]},"not":{"enum":[{"a":1}]}}}`, `{"properties":{"required":{"enum":["a",1]},"not":{}}}`},
		{shorten, `{"oneOf":[{"required":["a"]},{"$ref":"#/$defs/a"}],"$defs":{"a":{"minLength":1}}}`, `{"anyOf":[{},{"$ref":"#/$defs/a"}],"$defs":{"a":{}}}`},
		{shorten, `{"prefixItems":[{"type":"string"}],"items":false}`, `{"prefixItems":[{"type":"string"}],"items":false}`},
		{byPosition, `{"prefixItems":[{"type":"string"}],"items":{"type":"number"}}`, `{}`},
		{byName, `{"if":{"type":"string"},"items":{"$ref":"#/if"}}`, ``},
	} {
		if got := c.changes.Loosen([]byte(c.schema)); string(got) != c.want {
			t.Errorf("%s became %s, want %s", c.schema, got, c.want)
		}
	}
}
