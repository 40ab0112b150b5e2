package config

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"mcpgate/catalog"
	"mcpgate/gate/identity/keyfile"
	"mcpgate/internal/jsontree"
	"mcpgate/internal/printable"
	"mcpgate/internal/yamlfile"
)

// maxChanges keeps the log line of a reload short.
const maxChanges = 20

// ChangedFiles names the files that c was read from, and that old did not read as they are.
func (c *Config) ChangedFiles(old *Config) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.files)), func(name string) bool { return c.files[name] == old.files[name] })
}

// ChangesSince names the fields, tools and keys that differ from old's. It gives no value, and so no secret.
func (c *Config) ChangesSince(old *Config) []string {
	var found changes
	found.inFields("", old.written, c.written)
	for _, path := range slices.Sorted(maps.Keys(c.keyFiles)) {
		if before := old.keyFiles[path]; before != nil {
			found.inKeys(filepath.Base(path)+": key ", before, c.keyFiles[path])
		}
	}
	for _, e := range c.Endpoints {
		if i := slices.IndexFunc(old.Endpoints, func(other Endpoint) bool { return other.Name == e.Name }); i >= 0 {
			found.inFiles(old.Endpoints[i], e)
		}
	}
	if len(found) > maxChanges {
		return append(found[:maxChanges], fmt.Sprintf("and %d more", len(found)-maxChanges))
	}
	return found
}

type changes []string

func (c *changes) add(what, how string) {
	*c = append(*c, fmt.Sprintf("%.200s %s", printable.Escape(what), how))
}

// compareMaps reports the keys that only one map has, and calls both for the others.
func compareMaps[V any](c *changes, prefix string, old, now map[string]V, both func(what string, old, now V)) {
	for _, key := range slices.Sorted(maps.Keys(now)) {
		if before, was := old[key]; was {
			both(prefix+key, before, now[key])
		} else {
			c.add(prefix+key, "added")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(old)) {
		if _, is := now[key]; !is {
			c.add(prefix+key, "removed")
		}
	}
}

// compareValues is compareMaps for values that are reported whole.
func compareValues[V any](c *changes, prefix string, old, now map[string]V) {
	compareMaps(c, prefix, old, now, func(what string, old, now V) {
		if !reflect.DeepEqual(old, now) {
			c.add(what, "changed")
		}
	})
}

func (c *changes) inFields(path string, old, now *yamlfile.Node) {
	oldParts, nowParts := partsOf(old), partsOf(now)
	switch {
	case oldParts != nil && nowParts != nil:
		compareMaps(c, strings.TrimPrefix(path+".", "."), oldParts, nowParts, c.inFields)
	case !bytes.Equal(canonical(old), canonical(now)):
		c.add(path, "changed")
	}
}

func canonical(n *yamlfile.Node) []byte {
	tree, _ := jsontree.Decode(n.JSON()) // a node is valid JSON
	return jsontree.Canonical(tree)
}

// partsOf returns the members of a map, or the endpoints or sources of a list by name. It is nil for anything else.
func partsOf(n *yamlfile.Node) map[string]*yamlfile.Node {
	parts := map[string]*yamlfile.Node{}
	switch {
	case n.Kind() == '{':
		for _, member := range n.Members() {
			// What an anchor holds is reported where it is used.
			if n.Get("endpoints") == nil || !strings.HasPrefix(member.Key, "x-") {
				parts[member.Key] = member
			}
		}
	case n.Kind() == '[' && (n.Key == "endpoints" || n.Key == "sources"):
		for _, item := range n.Items() {
			parts[item.Get("name").Text()] = item
		}
	default:
		return nil
	}
	return parts
}

// inFiles compares the tools that an endpoint reads from catalogs and its lock file.
func (c *changes) inFiles(old, now Endpoint) {
	for _, s := range now.Sources {
		at := now.Name + "/" + s.Name + ": "
		before := old.Source(s.Name)
		switch {
		case before == nil:
		case before.Catalog != nil && s.Catalog != nil:
			compareValues(c, at+"tool ", toolSummaries(before.Catalog.Tools), toolSummaries(s.Catalog.Tools))
		case old.Lock != nil && now.Lock != nil:
			was, is := old.Lock.Pinned[s.Name], now.Lock.Pinned[s.Name]
			compareValues(c, at+"pinned tool ", was.Tools, is.Tools)
			if was.Instructions != is.Instructions {
				c.add(at+"pinned instructions", "changed")
			}
		}
	}
}

func (c *changes) inKeys(prefix string, old, now *KeyFile) {
	compareMaps(c, prefix, old.byName(), now.byName(), func(what string, old, now keyfile.Entry) {
		switch {
		case now.Revoked && !old.Revoked:
			c.add(what, "revoked")
		case now.Hash != old.Hash:
			c.add(what, "rotated")
		case !reflect.DeepEqual(old, now):
			c.add(what, "changed")
		}
	})
}

func (f *KeyFile) byName() map[string]keyfile.Entry {
	entries := map[string]keyfile.Entry{}
	for _, e := range f.Keys.Entries() {
		entries[e.Name] = e
	}
	return entries
}

// toolSummaries leave out what is compiled, such as rules. A change to that shows only as one to the catalog's file.
func toolSummaries(tools []*catalog.Tool) map[string]string {
	summaries := map[string]string{}
	for _, t := range tools {
		summaries[t.Name] = fmt.Sprintln(string(t.Definition(false, true)), t.Aliases, t.Route, t.Public, t.Write, t.Idempotency, t.Timeout, t.Quotas, t.Access, t.Scopes, t.Tags)
	}
	return summaries
}
