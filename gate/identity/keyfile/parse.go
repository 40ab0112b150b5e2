package keyfile

import (
	"cmp"
	_ "embed"
	"encoding/hex"
	"regexp"
	"strings"
	"time"

	"mcpgate/internal/bom"
	"mcpgate/internal/yamlfile"
)

var (
	//go:embed keyfile.schema.json
	formatSchema []byte
	format       = yamlfile.NewFormat(formatSchema)
)

var onlyComments = regexp.MustCompile(`^(\s|#[^\r\n]*(\r|\n|$))*$`)

// Parse reads a key file. An empty one has no keys. The name is only for
// messages, and any error is a [yamlfile.Mistakes].
func Parse(name string, data []byte) ([]Entry, error) {
	if onlyComments.Match(bom.Decode(data)) {
		return nil, nil
	}
	f := yamlfile.Parse(name, data)
	if version := f.Root.Get("version"); version.Kind() == '0' && version.Written() != "1" {
		version.Mistakef("this mcpgate reads key files of version 1: upgrade it, or correct the version")
		return nil, f.Err()
	}
	f.Validate(format)
	p := parser{lines: map[[2]string]int{}}
	var entries []Entry
	for _, n := range f.Root.Get("keys").Items() {
		entries = append(entries, p.entry(n))
	}
	if err := f.Err(); err != nil {
		return nil, err
	}
	return entries, nil
}

// A parser remembers the line on which each name, uid and hash is used.
type parser struct{ lines map[[2]string]int }

func (p parser) entry(n *yamlfile.Node) Entry {
	name, uid := n.Get("name"), n.Get("uid")
	e := Entry{
		Name:       name.Written(),
		Attributes: attributes(n.Get("attributes")),
		UID:        cmp.Or(uid.Written(), name.Written()),
		Key:        p.key(n),
		Created:    timeAt(n.Get("created")),
		Revoked:    revoked(n.Get("revoked")),
	}
	if err := checkName(e.Name); err != nil {
		name.Mistakef("%v", err)
	}
	if p.unique(name, "name", strings.ToLower(e.Name), "rename one, or remove one") {
		p.unique(cmp.Or(uid, name), "uid", e.UID, "two holders would share their limits and results, so change the newer one's")
	}
	if previous := n.Get("previous"); previous != nil {
		e.Previous = new(p.key(previous))
	}
	return e
}

func (p parser) key(n *yamlfile.Node) Key {
	k, hash := Key{Expires: timeAt(n.Get("expires"))}, n.Get("hash")
	digits, labeled := strings.CutPrefix(hash.Text(), "sha256:")
	decoded, err := hex.DecodeString(digits)
	if !labeled || err != nil || len(decoded) != len(k.Hash) {
		// The text is not quoted, since it may be the key itself.
		hash.Mistakef("hash must be sha256: and 64 hexadecimal digits, and never the key itself: let `mcpgate keys create` write it")
		return k
	}
	k.Hash = Hash(decoded)
	p.unique(hash, "hash", k.Hash.String(), "a key has one holder, so make another with `mcpgate keys create`")
	return k
}

func (p parser) unique(n *yamlfile.Node, field, value, advice string) bool {
	line, taken := p.lines[[2]string{field, value}]
	if taken {
		n.Mistakef("this %s is already used on line %d: %s", field, line, advice)
	} else if n != nil {
		p.lines[[2]string{field, value}] = n.Line
	}
	return !taken
}

func attributes(n *yamlfile.Node) map[string]string {
	all := map[string]string{}
	for _, attribute := range n.Members() {
		if err := checkAttribute(attribute.Key, all); err != nil {
			attribute.Mistakef("%v", err)
		}
		all[attribute.Key] = ""
		if attribute.Kind() != 'n' {
			all[attribute.Key] = attribute.Written()
		}
	}
	return all
}

// revoked is true for any text, so that no way of writing a revocation leaves the key working.
func revoked(n *yamlfile.Node) bool { return n != nil && n.Kind() != 'f' }

func timeAt(n *yamlfile.Node) time.Time {
	t, ok := ParseTime(n.Text())
	if !ok && n != nil {
		n.Mistakef("%s must be a date such as 2030-01-31, or a time such as 2030-01-31T09:00:00Z", n.Key)
	}
	return t
}
