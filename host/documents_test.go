package host

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"

	"mcpgate/host/api"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/document/index"
	"mcpgate/host/runner/runnertest"
	"mcpgate/internal/testkit"
	"mcpgate/mcpcore"
)

func (c client) putDocument(name, content string) answer {
	return c.call("host.docs.put", fmt.Sprintf(`{"name":%s,"content":%s}`, mcpcore.String(name), mcpcore.String(content)))
}

func (c client) searchDocuments(query, more string) answer {
	c.t.Helper()
	return c.call("host.docs.search", fmt.Sprintf(`{"query":%s%s}`, mcpcore.String(query), more)).ok()
}

func (a answer) hits() (hits []index.Hit) {
	if err := json.Unmarshal([]byte(a.json("results")), &hits); err != nil {
		a.t.Fatal(err)
	}
	return hits
}

// findsDocuments checks the names of all results, in order.
func (a answer) findsDocuments(want ...string) answer {
	a.t.Helper()
	var names []string
	for _, hit := range a.hits() {
		names = append(names, hit.Name)
	}
	if !slices.Equal(names, want) {
		a.t.Errorf("found %q, want %q: %s", names, want, a.json("index"))
	}
	return a
}

func TestDocumentsAreStoredAndListed(t *testing.T) {
	t.Parallel()
	h := start(t, Options{})
	c, other := signUp(t, h), signUp(t, h)
	c.searchDocuments("tea", "").findsDocuments()
	id := c.call("host.docs.put", `{"name":"a/tea.MD","content":"Green tea","metadata":{ "n": 12345678901234567890 }}`).ok().has(`"version":1,"seq":1,"bytes":9`).text("id")
	c.putDocument("a/tea.MD", "Green tea").ok().has(id, `"version":1,"seq":1`)
	c.putDocument("a/tea.MD", "Black tea").ok().has(id, `"version":2,"seq":2`)
	c.call("host.docs.get", `{"id":"`+id+`"}`).ok().has(`"content":"Black tea"`, `"mime":"text/markdown"`, `{"n":12345678901234567890}`).lacks("base64")
	c.call("host.docs.put", `{"name":"a/tea.MD","content":"Black tea","metadata":{"n":2}}`).ok().has(`"version":2,"seq":2`)
	c.call("host.docs.get", `{"name":"a/tea.MD","text":false}`).ok().has(`"content_base64":"QmxhY2sgdGVh"`, `{"n":2}`)
	c.putDocument("a/empty", "").ok().has(`"chunks":0`)
	c.call("host.docs.get", `{"name":"a/empty"}`).ok().has(`"content":""`)
	c.putDocument("b", "Tea, and more tea").ok()

	c.call("host.docs.list", `{"limit":1,"prefix":"a/"}`).ok().has(`"next_cursor":"a/empty"`).lacks(id)
	c.call("host.docs.list", `{"limit":1,"prefix":"a/","cursor":"a/empty"}`).ok().has(id).lacks("next_cursor")
	c.searchDocuments("tea", "").findsDocuments("a/tea.MD", "b").has(`"document_id":"` + id + `","name":"a/tea.MD","version":2,"chunk_no":0,"offset":0,"text":"Black tea"`)
	c.searchDocuments("tea", `,"k":1,"filter":{"prefix":"a/"}`).findsDocuments("a/tea.MD")
	c.searchDocuments("tea", `,"filter":{"name":"a"}`).findsDocuments()
	c.call("host.docs.status", `{}`).ok().has(`"documents":3,"bytes":26`, `"index":{"mode":"lexical","lag_seconds":0,"pending_documents":0,"chunks":2}`)
	c.call("billing.status", `{}`).ok().has(`"docs_chunks_max":{"used":2,"limit":10000}`)

	other.putDocument("b", "Coffee").ok()
	other.searchDocuments("tea", "").findsDocuments()
	for _, tool := range []string{"host.docs.get", "host.docs.delete"} {
		other.call(tool, `{"id":"`+id+`"}`).fails("docs_not_found")
		c.call(tool, `{"id":"\u0000"}`).fails("docs_not_found")
		c.call(tool, `{}`).fails("args_invalid")
	}
	c.call("host.docs.delete", `{"name":"b"}`).ok().has(`"deleted":true`)
	c.call("host.docs.get", `{"name":"b"}`).fails("docs_not_found")

	for _, args := range []string{
		`"name":"x"`, `"name":" ","content":""`, `"name":"\u0000","content":""`, `"name":"x","content":"","content_base64":""`, `"name":"x","content_base64":"data:,x"`,
		`"name":"x","content":"","metadata":{"a":"` + strings.Repeat("a", 4096) + `"}`,
	} {
		c.call("host.docs.put", "{"+args+"}").fails("args_invalid")
	}
}

func TestDocumentsAreFoundInAnyScript(t *testing.T) {
	t.Parallel()
	c := signUp(t, start(t, Options{}))
	documents := map[string][]string{
		"The policies were running late.":   {"policy", "RUNS", `"late" NEAR( * -x: AND`},
		"Our GitHub has the iPhone app.":    {"github", "IPHONE", "hub"},
		"Two PDFs about the ePad15Max.":     {"pdf", "pdfs", "epad", "epad15max", "15"},
		"Un cafe\u0301 à Zürich, Straße 5.": {"café", "CAFE", "zurich", "strasse"},
		"東京の猫はコーヒーが好きです。":                   {"東京", "猫", "コーヒー", "ｺｰﾋｰ", "好きな飲み物"},
		"我们明天去上海开会":                         {"上海", "会", "什么时候开会"},
		"서울에서 집을 샀습니다":                      {"서울", "집", "집에"},
		"ฉันชอบดื่มน้ำเย็น":                 {"น้ำ", "ชอบ"},
		"قرأتُ الكِتَابَ في المدرسة":        {"كتاب", "مدرسه", "بالكتاب"},
		"मुझे हिन्दी किताब पसंद है":         {"किताब", "हिन्दी"},
		"ΟΔΟΣ Αθηνάς, Ёлка":                 {"οδός", "αθηνας", "елка"},
		"ＡＢＣ１２３ co\u00adoperate":            {"abc123", "cooperation"},
	}
	names := map[string]string{}
	for text := range documents {
		names[text] = fmt.Sprint("#", 1000+len(names))
		c.putDocument(names[text], text).ok()
	}
	for text, queries := range documents {
		for _, query := range queries {
			c.searchDocuments(query, "").findsDocuments(names[text])
		}
	}
	for _, query := range []string{"", `"*`, "\x00", "कुतुब", "ひらがな", "แมว"} {
		c.searchDocuments(query, "").findsDocuments()
	}
	c.putDocument("escaped.json", `{"note":"first\nsecond \u5317\u9678"}`).ok()
	c.searchDocuments("北陸", "").findsDocuments("escaped.json")
	c.searchDocuments("second", "").findsDocuments("escaped.json")
	c.putDocument("hr/parental_leave.md", strings.Repeat("Sixteen weeks. ", 200)).ok()
	c.searchDocuments("parental", "").findsDocuments("hr/parental_leave.md")
}

func TestDocumentsAreIndexedInTheBackground(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Migrated(t)}
	here, _ := startOperated(t, o)
	there, _ := startOperated(t, o)
	c := signUp(t, here)
	other := client{t, there, c.header}
	c.putDocument("a", "Green tea").ok()
	c.putDocument("b", "Black tea").ok()
	runChore(t, here, "index documents", time.Now())
	c.call("host.docs.status", `{}`).has(`"pending_documents":0`)
	other.call("host.docs.status", `{}`).has(`"pending_documents":2`)
	runChore(t, there, "index documents", time.Now())
	other.call("host.docs.status", `{}`).has(`"pending_documents":0`)
	c.putDocument("a", "White tea").ok()
	c.call("host.docs.status", `{}`).has(`"pending_documents":1`)
}

func TestTheExampleTakesAFolderAsItIs(t *testing.T) {
	t.Parallel()
	c := signUp(t, start(t, Options{Runner: runnertest.New(t)}))
	server, folder := httptest.NewServer(c.host.Handler()), t.TempDir()
	defer server.Close()
	if err := os.Mkdir(filepath.Join(folder, "notes.md"), 0o700); err != nil {
		t.Fatal(err)
	}
	testkit.WriteFile(t, folder, "fake.txt", "%PDF-1.7")
	testkit.WriteFile(t, folder, "menu.csv", "caf\xe9,3 \x80\r\n")
	run := exec.CommandContext(t.Context(), testkit.NeedProgram(t, "python3"), "-Xutf8", "../examples/ask-docs/run.py", "--url", server.URL+"/mcp", folder, "cafe")
	run.Env = append(os.Environ(), "MCPHOST_KEY="+strings.TrimPrefix(c.header.Get("Authorization"), "Bearer "))
	out, err := run.CombinedOutput()
	if err != nil || strings.Contains(string(out), "notes.md") {
		t.Fatalf("%v: %s", err, out)
	}
	testkit.Contains(t, string(out), "Skipping fake.txt", "[menu.csv:0]\ncafé,3 €")
}

func TestDocumentsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	c := signUp(t, start(t, Options{}))
	const text = "品名,値段\r\nりんご,120\r\nみかん,80\r\nぶどう,400\r\nなし,150\r\n"
	put := func(file, mime string) answer {
		var lines strings.Builder
		for line := range slices.Chunk([]byte(file), 57) {
			lines.WriteString(base64.StdEncoding.EncodeToString(line) + "\r\n")
		}
		return c.call("host.docs.put", fmt.Sprintf(`{"name":"fruit.csv","mime":%q,"content_base64":%q}`, mime, lines.String()))
	}
	in := func(e encoding.Encoding) string {
		file, _ := e.NewEncoder().String(text)
		return file
	}
	for file, mime := range map[string]string{
		text: "", in(unicode.UTF8BOM): "Text/CSV; charset=UTF-8", in(japanese.ShiftJIS): `text/csv;charset="Shift_JIS"`,
		in(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)): "application/octet-stream", in(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)): "text/csv; charset=utf-16",
	} {
		put(file, mime).ok().has(`"version":1`)
		if got := c.call("host.docs.get", `{"name":"fruit.csv"}`).has("text/csv").text("content"); got != text {
			t.Errorf("%s gave %q", mime, got)
		}
	}
	put(in(japanese.ShiftJIS), "text/csv; charset=utf-8").fails("docs_mime_unsupported").has("charset=")
	put(text, "text/csv; charset=klingon").fails("docs_mime_unsupported")
	put(text, "text/html").fails("docs_mime_unsupported")
	put("%PDF-1.7", "").fails("docs_mime_unsupported").has(`"mime":"application/pdf"`)
	put("\x89PNG\r\n\x1a\n", "text/plain").fails("docs_mime_unsupported").has(`"mime":"image/png"`)
}

func TestDocumentsOnTwoReplicasFollowAModel(t *testing.T) {
	t.Parallel()
	o := Options{Database: databasetest.Migrated(t)}
	first := signUp(t, start(t, o))
	replicas := []client{first, {t, start(t, o), first.header}}
	random, model := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	pieces := []string{"\ufeff", "東京", "𠮷", "👩\u200d👧", "e\u0301", "\r\n", "\r\n\r\n", " filler ", "\x00"}
	for step := range 60 {
		c, name := replicas[random.IntN(2)], fmt.Sprint(random.IntN(5))
		if _, exists := model[name]; exists && random.IntN(3) == 0 {
			c.call("host.docs.delete", `{"name":"`+name+`"}`).ok()
			delete(model, name)
		} else {
			model[name] = "\ufeff"
			for range random.IntN(600) {
				model[name] += pieces[random.IntN(len(pieces))]
			}
			model[name] += fmt.Sprint(" needle ", step)
			c.putDocument(name, model[name]).ok()
		}
		missing := maps.Clone(model)
		for _, hit := range replicas[random.IntN(2)].searchDocuments("needle", `,"k":20`).hits() {
			if characters := []rune(model[hit.Name]); hit.Offset > len(characters) || !strings.HasPrefix(string(characters[hit.Offset:]), hit.Text) {
				t.Fatalf("at step %d, %+v is not in %q", step, hit, model[hit.Name])
			}
			delete(missing, hit.Name)
		}
		if len(missing) > 0 {
			t.Fatalf("at step %d, these were not found: %q", step, missing)
		}
	}
}

func TestDocumentQuotasAreExact(t *testing.T) {
	t.Parallel()
	for quota, code := range map[string]string{"docs_max: 3": "quota_docs", "docs_bytes_max: 14": "quota_docs_bytes", "docs_chunks_max: 3": "quota_exceeded"} {
		o := withFreePlan(t, Options{Database: databasetest.Migrated(t)}, quota)
		c := signUp(t, start(t, o))
		c.putDocument("kept", "four").ok()
		replicas := []client{c, {t, start(t, o), c.header}}
		if codes := atOnce(8, func(i int) answer { return replicas[i%2].putDocument(fmt.Sprint(i), "four") }); codes[""] != 2 || codes[code] != 6 {
			t.Errorf("with %s: %v", quota, codes)
		}
		c.putDocument("kept", "five").ok()
		c.call("host.docs.delete", `{"name":"kept"}`).ok()
		c.putDocument("new", "four").ok()
	}
}

func TestDocumentsFromCode(t *testing.T) {
	t.Parallel()
	c := signUp(t, start(t, Options{Runner: runnertest.New(t)}))
	// As content, this one would be too large for a reply.
	largest := strings.Repeat(`"`, api.MaxDocumentBytes)
	c.putDocument("notes", "😀 "+strings.Repeat("Other things. ", 70)+"The zebra.").ok()
	c.searchDocuments("zebra", "").findsDocuments("notes")
	c.putDocument("largest", largest+"!").fails("docs_too_large").has(`"bytes":2097153,"limit_bytes":2097152`)
	c.putDocument("largest", largest).ok()
	if got := c.call("host.docs.get", `{"name":"largest"}`).text("content_base64"); got != base64.StdEncoding.EncodeToString([]byte(largest)) {
		t.Errorf("%d bytes came back", len(got))
	}
	for kind, code := range map[string]string{
		"python": `import mcphost
def main(args):
    hit = mcphost.docs.search("zebra", filter={"name": "notes"})["results"][0]
    text = mcphost.docs.get(hit["document_id"])
    try:
        mcphost.docs.get(name="none")
    except mcphost.docs.DocsError as error:
        return [hit["offset"] > 0 and text[hit["offset"]:] == hit["text"], len(mcphost.docs.get(name="largest")), error.code]`,
		"js": `function main() {
  const [hit] = mcphost.docs.search("zebra", 1, { name: "notes" }).results;
  const text = mcphost.docs.get(hit.document_id);
  try { mcphost.docs.get(null, "none") } catch (error) {
    return [[...text].slice(hit.offset).join("") === hit.text, mcphost.docs.get(null, "largest").length, error.code];
  }
}`,
	} {
		c.publish("read", kind, source(code, `,"timeout_s":60`)).ok() // under the race detector, 2 MiB take JavaScript seconds
		c.run("read", `{}`).ok().has(`[true,2097152,"docs_not_found"]`)
	}
}
