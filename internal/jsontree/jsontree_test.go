package jsontree_test

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"mcpgate/internal/jsontree"
)

func TestEncodings(t *testing.T) {
	for _, test := range []struct{ text, encoded, canonical string }{
		{` {"b": [true, null, {}], "a": "\u00e9\n"} `, `{"a":"é\n","b":[true,null,{}]}`, `{"a":"é\n","b":[true,null,{}]}`},
		{`[1.50, 1e3, -0.0, 9007199254740993]`, `[1.50,1e3,-0.0,9007199254740993]`, `[1.5,1000,0,9007199254740993]`},
		{`1e999999999`, `1e999999999`, `1e999999999`},
	} {
		value, err := jsontree.Decode([]byte(test.text))
		if err != nil {
			t.Fatal(err)
		}
		plain, err := jsontree.DecodeCanonical([]byte(test.text))
		if err != nil {
			t.Fatal(err)
		}
		got := []string{string(jsontree.Encode(value)), string(jsontree.Canonical(value)), string(jsontree.Encode(plain))}
		if diff := cmp.Diff([]string{test.encoded, test.canonical, test.canonical}, got); diff != "" {
			t.Errorf("%s: %s", test.text, diff)
		}
	}
}

func TestMarshalNumbers(t *testing.T) {
	got, err := json.Marshal(struct{ Tree any }{[]any{jsontree.Number("1.50"), "1"}}, jsontree.MarshalNumbers())
	if string(got) != `{"Tree":[1.50,"1"]}` || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestMembersKeepTheirOrder(t *testing.T) {
	want := []jsontree.Member{{Name: "z", Value: []byte(`{"y": 1.0}`)}, {Name: "a", Value: []byte("null")}}
	if diff := cmp.Diff(want, jsontree.Members([]byte(`{"z": {"y": 1.0}, "\u0061": null}`))); diff != "" {
		t.Error(diff)
	}
	if got := jsontree.Members([]byte(`["a", 1]`)); got != nil {
		t.Errorf("an array has the members %v", got)
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{``, `{"a":[1e2,"x"]}`, `{"a":1,"a":2}`, `{"a":`, `[1`, `1 2`, "\"\xff\""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		value, err := jsontree.Decode(text)
		if valid := jsontext.Value(text).IsValid(); valid != (err == nil) {
			t.Fatalf("valid is %t, and the error is %v", valid, err)
		}
		if again, err := jsontree.Decode(jsontree.Encode(value)); err != nil || !cmp.Equal(value, again) {
			t.Errorf("%v came back as %v, %v", value, again, err)
		}
	})
}
