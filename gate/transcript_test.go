package gate

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcpgate/mcpcore"
)

var update = flag.Bool("update", false, "rewrite what the transcripts expect")

// TestTranscripts replays testdata/*.txt. Exchanges are set apart by blank
// lines, and share one gate within a file. A line's first character says what it is:
//
//	#  a comment
//	>  the client's request: a method and target, a header, or the body
//	=  the upstream's response, likewise; "lost", "timeout" and "unsent" are the proxy's
//	^  expected: the request that goes upstream
//	<  expected: the reply
func TestTranscripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no transcripts")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, _ := os.ReadFile(file)
			b := newBench(t, roomy)
			var exchanges []string
			for script := range strings.SplitSeq(strings.TrimSpace(string(want)), "\n\n") {
				exchanges = append(exchanges, b.replay(script))
			}
			got := strings.Join(exchanges, "\n")
			if *update {
				_ = os.WriteFile(file, []byte(got), 0o644)
			} else if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

type message struct {
	start, body string
	headers     mcpcore.Headers
}

func (m *message) read(line string) {
	name, value, isHeader := strings.Cut(line, ": ")
	switch {
	case isHeader && !strings.ContainsAny(name, "{[ "):
		m.headers = append(m.headers, mcpcore.Header{Name: name, Value: value})
	case m.start == "":
		m.start = line
	default:
		m.body = line
	}
}

func (b *bench) replay(script string) string {
	var out strings.Builder
	var request, response message
	for line := range strings.SplitSeq(script, "\n") {
		switch line[0] {
		case '>':
			request.read(strings.ReplaceAll(line[2:], "SESSION", b.session))
		case '=':
			response.read(line[2:])
		case '^', '<':
			continue
		}
		out.WriteString(line + "\n")
	}
	write := func(mark, start string, headers mcpcore.Headers, body []byte) {
		fmt.Fprintln(&out, mark, start)
		for _, h := range headers {
			if !routine[h] && h.Value != "ID" {
				fmt.Fprintf(&out, "%s %s: %s\n", mark, h.Name, h.Value)
			}
		}
		if len(body) > 0 {
			fmt.Fprintf(&out, "%s %s\n", mark, body)
		}
	}

	method, target, _ := strings.Cut(request.start, " ")
	x, verdict := b.send(method, target, request.headers, request.body)
	defer x.Close()
	if f := verdict.Forward; f != nil {
		write("^", f.Method+" "+f.Target, f.Headers, f.Body)
		status, _ := strconv.Atoi(response.start)
		delivery := map[string]Delivery{"lost": Broken, "timeout": TimedOut, "unsent": NotSent}[response.start]
		verdict.Reply = respond(x, Response{status, response.headers, delivery}, response.body)
	}
	for i, h := range verdict.Reply.Headers {
		if h.Name == mcpcore.HeaderSession {
			b.session, verdict.Reply.Headers[i].Value = h.Value, map[bool]string{true: "(the same)", false: "(new)"}[h.Value == b.session]
		}
	}
	write("<", strconv.Itoa(verdict.Reply.Status), verdict.Reply.Headers, verdict.Reply.Body)
	return out.String()
}

// routine headers would only crowd the transcripts. The end-to-end tests pin them.
var routine = map[mcpcore.Header]bool{
	{Name: "content-type", Value: "application/json"}: true, {Name: "accept", Value: "application/json"}: true,
	{Name: "accept-encoding", Value: "identity"}: true, {Name: "user-agent", Value: "mcpgate/test"}: true,
}
