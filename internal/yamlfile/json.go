package yamlfile

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// A jsonReader builds the nodes of valid JSON that has no duplicate key. YAML's
// parser would give the same, in several times the time and memory, and API
// specifications run to tens of megabytes.
type jsonReader struct {
	file    *File
	data    []byte
	in      *jsontext.Decoder
	line    int
	counted int64 // the offset that line stands for
}

func (f *File) readJSON(data []byte) *Node {
	r := jsonReader{file: f, data: data, in: jsontext.NewDecoder(bytes.NewBuffer(data)), line: 1}
	return r.node()
}

func (r *jsonReader) node() *Node {
	token, _ := r.in.ReadToken() // the text is valid
	n := &Node{file: r.file, kind: token.Kind()}
	r.line += bytes.Count(r.data[r.counted:r.in.InputOffset()], []byte("\n"))
	n.Line, r.counted = r.line, r.in.InputOffset()
	if n.kind != '{' && n.kind != '[' {
		if n.text = token.String(); n.kind == '0' {
			n.kind, n.text = number(n.text)
		}
		return n
	}
	for r.in.PeekKind() != '}' && r.in.PeekKind() != ']' {
		child := r.node()
		if n.kind == '{' {
			key := child
			child = r.node()
			child.Key, child.Line = key.text, key.Line
		}
		n.children = append(n.children, child)
	}
	_, _ = r.in.ReadToken()
	return n
}
