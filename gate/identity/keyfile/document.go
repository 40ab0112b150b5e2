package keyfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"go.yaml.in/yaml/v3"

	"mcpgate/internal/bom"
)

const newFile = `# Who may call the gateway. This file holds hashes, and no key.
# Add a key with "mcpgate keys create". You may edit attributes and expiry by hand.
version: 1
keys: []
`

// A document is a key file as YAML's syntax tree, which keeps its comments.
type document struct {
	root yaml.Node
	// list has a node for each of the entries.
	list    *yaml.Node
	entries []Entry
}

// update replaces a file with an edited copy. It keeps the file's mode, and any link to it.
func update(path string, create bool, edit func(*document) error) error {
	target := followLinks(path)
	if create {
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return fmt.Errorf("%w: check the path", err)
		}
	}
	// The lock is on the folder, since the file is replaced and a lock file would be left behind.
	lock := flock.New(filepath.Dir(target), flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("%w: check the path", err)
	}
	defer lock.Close()

	before, err := os.ReadFile(target)
	if err != nil && (!create || !errors.Is(err, fs.ErrNotExist)) {
		return fmt.Errorf("%w: check the path", err)
	}
	d, err := parseDocument(path, before)
	if err != nil {
		return err
	}
	if err := edit(d); err != nil {
		return err
	}
	after, err := d.encode()
	if err == nil {
		_, err = Parse(path, after)
	}
	if err != nil {
		return fmt.Errorf("%s was not changed, since its YAML would not survive the edit: write its entries out plainly\n%w", path, err)
	}
	if err := replace(target, after); err != nil {
		return fmt.Errorf("%s was not changed: %w. It and its folder must be writable", path, err)
	}
	return nil
}

// followLinks also follows a link to a file that does not exist yet.
func followLinks(path string) string {
	for range 40 {
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil && !filepath.IsAbs(next) {
			next = filepath.Join(folder, next)
		}
		path = next
	}
	return path
}

func replace(path string, data []byte) error {
	next, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o644), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = next.Cleanup() }() // A leftover holds no secret.
	keepOwner(path, next.File)
	if _, err := next.Write(data); err != nil {
		return err
	}
	return next.CloseAtomicallyReplace()
}

// keepOwner lets the gateway's user still read a file that root has edited.
func keepOwner(path string, next *os.File) {
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	if old, ok := info.Sys().(*syscall.Stat_t); ok && next.Chown(int(old.Uid), int(old.Gid)) != nil {
		_ = next.Chown(-1, int(old.Gid)) // Only root may give a file away, and only a member may choose the group.
	}
}

func parseDocument(name string, data []byte) (*document, error) {
	entries, err := Parse(name, data)
	if err != nil {
		return nil, fmt.Errorf("%s was not changed, since it has mistakes:\n%w", name, err)
	}
	data = bytes.ReplaceAll(bom.Decode(data), []byte("\r\n"), []byte("\n"))
	if onlyComments.Match(data) {
		data = bytes.TrimLeft(slices.Concat(bytes.TrimSpace(data), []byte("\n"+newFile)), "\n")
	}
	d := &document{entries: entries}
	if err := yaml.Unmarshal(data, &d.root); err != nil {
		return nil, fmt.Errorf("%s was not changed: %w", name, err)
	}
	top := d.root.Content[0]
	if i := indexOf(top, "keys"); i >= 0 && top.Content[i+1].Kind == yaml.SequenceNode {
		d.list = top.Content[i+1]
	} else if len(entries) == 0 {
		d.list = &yaml.Node{Kind: yaml.SequenceNode}
		set(top, "keys", d.list)
	} else {
		return nil, fmt.Errorf("%s was not changed: write its keys as a plain list", name)
	}
	return d, nil
}

func (d *document) add(entry *yaml.Node) {
	d.list.Style, d.list.Content = 0, append(d.list.Content, entry)
}

func (d *document) encode() ([]byte, error) {
	untagMerges(&d.root)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&d.root), encoder.Close())
	return out.Bytes(), err
}

// untagMerges keeps the encoder from writing << as !!merge <<.
func untagMerges(n *yaml.Node) {
	if n.Tag == "!!merge" {
		n.Tag = ""
	}
	for _, child := range n.Content {
		untagMerges(child)
	}
}

func mapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode} }

func text(value string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if !plainText.MatchString(value) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// plainText needs no quotes in any YAML parser. The encoder itself quotes words such as true.
var plainText = regexp.MustCompile(`^(sha256:)?\w[\w.@/-]*$`)

// timestamp is nil for the zero time.
func timestamp(t time.Time) *yaml.Node {
	if t.IsZero() {
		return nil
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: t.UTC().Format(time.RFC3339)}
}

func indexOf(object *yaml.Node, field string) int {
	for i := 0; i < len(object.Content); i += 2 {
		if object.Content[i].Value == field {
			return i
		}
	}
	return -1
}

// set adds or replaces a field, and keeps its comment. A nil value removes it.
func set(object *yaml.Node, field string, value *yaml.Node) {
	switch i := indexOf(object, field); {
	case i >= 0 && value == nil:
		object.Content = slices.Delete(object.Content, i, i+2)
	case i >= 0:
		if value.Kind == yaml.ScalarNode {
			value.LineComment = object.Content[i+1].LineComment
		}
		object.Content[i+1] = value
	case value != nil:
		object.Content = append(object.Content, text(field), value)
	}
}
