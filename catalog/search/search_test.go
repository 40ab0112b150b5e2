package search

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"mcpgate/catalog"
)

// index takes tools as "name | description | route | input schema". One with no route is as an MCP server's that has no hints.
func index(t testing.TB, lines ...string) *Index {
	t.Helper()
	spec := catalog.Spec{Name: "test"}
	for _, line := range lines {
		parts := append(strings.Split(line, " | "), "", "", "")
		tool := catalog.ToolSpec{Name: parts[0], Description: parts[1], Input: jsontext.Value(parts[3])}
		if parts[2] != "" {
			tool.Route = &catalog.RouteSpec{Pattern: parts[2]}
		}
		spec.Tools = append(spec.Tools, tool)
	}
	c, err := catalog.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	return NewIndex(c.Tools)
}

func names(tools []*catalog.Tool) (found []string) {
	for _, t := range tools {
		found = append(found, t.Name)
	}
	return found
}

func TestTheRightToolComesFirst(t *testing.T) {
	// Names break ties, so where it matters the right tool's name sorts after the wrong one's.
	for _, test := range []struct {
		why, query   string
		right, wrong string
	}{
		{"stems", "archiving invoices", "t2 | Archive an invoice", "t1 | Archive a quote"},
		{"case in names", "http proxy", "setHTTPProxy | x", "t1 | Uses http"},
		{"a heading", "invoice", "t2 | An invoice", "t1 | A quote. It precedes an invoice."},
		{"the plain tool", "list hooks", "t2 | List hooks", "t1 | List hooks of an enterprise"},
		{"synonyms", "get rid of a ticket", "t2 | Delete an issue", "t1 | Get an issue"},
		{"a parted phrase", "turn the old alarm off", "t2 | Disable an alarm", "t1 | Enable an alarm"},
		{"an abbreviation", "PR", "t2 | Pull requests", "t1 | Requests"},
		{"a compound in two words", "time sheet", "t2 | Timesheet", "t1 | Zone. Of time."},
		{"a compound in one word", "timesheet", "t2 | Time sheet", "t1 | Time zone"},
		{"the method", "remove a pet", "t2 | Pet | DELETE /pet", "t1 | Pet | POST /pet"},
		{"a question reads", "which pets are there?", "t2 | Pets | GET /pets", "t1 | Pets | POST /pets"},
		{"a command writes", "please groom the pet", "t2 | Pet | POST /pet", "t1 | Pet | GET /pet"},
		{"a verb in a name", "which pets are there?", "pets_list | Pets", "pets_create | Pets"},
		{"un-", "unadopt a pet", "t2 | Delete a pet", "t1 | Feed a pet"},
		{"a file's name", "read notes.txt", "t2 | Read a file", "t1 | Read a meter"},
		{"an address", "kim@example.com", "t2 | By email", "t1 | An example"},
		{"argument names", "pet nickname", `t2 | Pet |  | {"type":"object","properties":{"nickname":{}}}`, "t1 | Pet"},
		{"allowed values", "pet sold", `t2 | Pet |  | {"type":"object","properties":{"x":{"enum":["sold"]}}}`, "t1 | Pet"},
		{"argument descriptions", "pet breed", `t2 | Pet |  | {"type":"object","properties":{"x":{"description":"Its\nbreed"}}}`, "t1 | Pet"},
		{"deprecation", "list pets", "t2 | List pets", "t1 | Deprecated. List pets"},
		{"a short path", "pets", "t2 | Pets | GET /pets", "t1 | Pets | GET /pets/pets"},
		{"a slip", "list invioces", "t2 | List invoices", "t1 | List quotes"},
		{"the start of a word", "list invo", "t2 | List invoices", "t1 | List quotes"},
		{"a prefix", "wiki page", "wiki_read | Read a page", "docs_read | Read a page"},
		{"an exact name", "the_one", "the_one | Something else", "one | One"},
		{"a name in another spelling", "THE ONE", "the.one | Something else", "one | One"},
		{"the exact spelling", "get_pet", "get_pet | x", "getPet | Get a pet"},
		{"accents", "creer une FACTURE", "t2 | Créer une facture", "t1 | Lire une facture"},
		{"Cyrillic", "удалить файл", "t2 | Удалить файл", "t1 | Создать файл"},
		{"Chinese", "我想删除这个文件", "t2 | 删除文件", "t1 | 创建文件"},
		{"Japanese", "メールを送信したい", "t2 | メール送信", "t1 | メール削除"},
	} {
		t.Run(test.why, func(t *testing.T) {
			want, _, _ := strings.Cut(test.right, " | ")
			if got := names(Find([]*Index{index(t, test.wrong, test.right)}, test.query, 1, nil)); !slices.Equal(got, []string{want}) {
				t.Errorf("%q found %v, want %s", test.query, got, want)
			}
		})
	}
}

func TestNoMatchFindsNothing(t *testing.T) {
	x := index(t, "listPets | <p>List the pets</p> | GET /pets", "addPet | Add a pet | POST /pets")
	for _, query := range []string{"", " ?! ", "the", "what is the weather in Paris", "p", "idempotency key", "\xff\x00", "天気"} {
		if got := Find([]*Index{x, NewIndex(nil)}, query, 5, nil); len(got) > 0 {
			t.Errorf("%q found %v", query, names(got))
		}
	}
}

func TestRefusedToolsTakeNoPlace(t *testing.T) {
	x := []*Index{index(t, "pet | Pet", "t2 | Pet", "t3 | Pet", "t4 | Pet")}
	var asked []*catalog.Tool
	got := Find(x, "pet", 2, func(t *catalog.Tool) bool {
		asked = append(asked, t)
		return t.Name != "pet"
	})
	if !slices.Equal(names(got), []string{"t2", "t3"}) || len(asked) != 3 {
		t.Errorf("found %v, and asked about %v", names(got), names(asked))
	}
	if got := Find(x, "pet", 0, nil); len(got) > 0 {
		t.Errorf("a limit of 0 found %v", names(got))
	}
}

func TestIndexesRankAsOne(t *testing.T) {
	tools := []string{"t1 | Feed a cat", "t2 | Feed a dog", "t3 | Feed a fish", "t4 | Wash a horse", "t5 | Feed a bird", "t6 | Wash a cat"}
	for _, query := range []string{"feed horse", "wash cat", "feed"} {
		want := names(Find([]*Index{index(t, tools...)}, query, 10, nil))
		got := names(Find([]*Index{index(t, tools[4:]...), index(t, tools[:4]...)}, query, 10, nil))
		if diff := cmp.Diff(want, got); diff != "" || len(got) == 0 {
			t.Errorf("%q found %v\n%s", query, got, diff)
		}
	}
}

func TestLongTextsAreReadInPart(t *testing.T) {
	x := []*Index{index(t, "t1 | Zebra. "+strings.Repeat("é ", maxText)+"Yak")}
	for query, want := range map[string]int{"zebra " + strings.Repeat("x ", 1<<20): 1, strings.Repeat("x ", maxQueryWords) + "zebra": 0, "yak": 0} {
		if got := Find(x, query, 5, nil); len(got) != want {
			t.Errorf("%.20q found %v", query, names(got))
		}
	}
}

func TestThesaurusHasOnlyPhrasesThatCanMatch(t *testing.T) {
	for _, phrases := range thesaurus() {
		for _, p := range phrases {
			if i := slices.Index(p.stems, gap); i >= 0 && (i != 1 || len(p.stems) != 3) || slices.Contains(p.terms, "") {
				t.Errorf("%q => %q", p.stems, p.terms)
			}
		}
	}
}

func FuzzFind(f *testing.F) {
	f.Add("Delete a pet. 删除", "un the take É́ @x a/b.md")
	f.Add("Deprecated", "please ")
	f.Fuzz(func(t *testing.T, description, query string) {
		tool := &catalog.Tool{Name: "pet", Description: description}
		x := []*Index{NewIndex([]*catalog.Tool{tool})}
		if len(Find(x, query, 5, nil)) > 1 || len(Find(x, "pet", 5, nil)) != 1 {
			t.Error("the tool was found twice, or not by its name")
		}
	})
}
