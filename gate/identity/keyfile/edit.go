package keyfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"go.yaml.in/yaml/v3"
)

// Create adds a holder to a file, which need not exist, and returns the key. A zero expires means never.
func Create(path, name string, attributes map[string]string, expires time.Time) (string, error) {
	if err := checkName(name); err != nil {
		return "", err
	}
	entry, values := mapping(), mapping()
	for _, attribute := range slices.Sorted(maps.Keys(attributes)) {
		if err := checkAttribute(attribute, attributes); err != nil {
			return "", err
		}
		set(values, attribute, text(attributes[attribute]))
	}
	key := newKey()
	set(entry, "name", text(name))
	if values.Style = yaml.FlowStyle; len(attributes) > 0 {
		set(entry, "attributes", values)
	}
	set(entry, "uid", text("u"+randomHex(8)))
	set(entry, "hash", text(HashOf(key).String()))
	set(entry, "created", timestamp(time.Now()))
	set(entry, "expires", timestamp(expires))

	return key, update(path, true, func(d *document) error {
		switch old, _, err := d.find(name); {
		case err != nil:
			d.add(entry)
			return nil
		case old.Revoked: // Rules and APIs know a caller by name, so a new holder would take over the old one's rights.
			return fmt.Errorf("%s was revoked, and rules and APIs may still trust that name. For the same holder, run `mcpgate keys rotate %[1]s --reinstate`. For another, choose another name, or delete the entry from the file", shellescape.Quote(old.Name))
		default:
			return fmt.Errorf("%s already has a key: replace it with `mcpgate keys rotate %[1]s`, or choose another name", shellescape.Quote(old.Name))
		}
	})
}

// Revoke ends a holder's keys. The entry stays, so that the name is not given out again by mistake.
func Revoke(path, name string) error {
	return update(path, false, func(d *document) error {
		old, entry, err := d.find(name)
		if err == nil && !old.Revoked {
			set(entry, "revoked", timestamp(time.Now()))
		}
		return err
	})
}

// A Rotation says how a key is replaced.
type Rotation struct {
	// Overlap is how long the old key still works.
	Overlap time.Duration
	// Expires is nil to keep the old key's expiry, and zero for never.
	Expires *time.Time
	// Reinstate allows a new key for a holder who was revoked.
	Reinstate bool
}

// Rotate gives a holder a new key, and returns it.
func Rotate(path, name string, r Rotation) (string, error) {
	key := newKey()
	return key, update(path, false, func(d *document) error {
		old, entry, err := d.find(name)
		now := time.Now()
		switch {
		case err != nil:
			return err
		case old.Revoked && !r.Reinstate:
			return fmt.Errorf("%s was revoked: add --reinstate to let the same holder in again with a new key", old.Name)
		case old.Revoked && r.Overlap > 0:
			return errors.New("--overlap would make the revoked key work again: remove it")
		case old.Expired(now) && r.Expires == nil:
			return fmt.Errorf("the key of %s has expired: say when the new one does, with --expires 90d or --expires never", old.Name)
		}
		ends := now.Add(r.Overlap)
		if old.Expired(ends) {
			ends = old.Expires
		}
		previous := mapping()
		set(previous, "hash", text(old.Hash.String()))
		set(previous, "expires", timestamp(ends))

		set(entry, "hash", text(HashOf(key).String()))
		set(entry, "created", timestamp(now))
		if r.Expires != nil {
			set(entry, "expires", timestamp(*r.Expires))
		}
		set(entry, "revoked", nil)
		set(entry, "previous", previous)
		return nil
	})
}

// find returns a holder, and its node in the document.
func (d *document) find(name string) (Entry, *yaml.Node, error) {
	if err := checkName(name); err != nil {
		return Entry{}, nil, err
	}
	i := slices.IndexFunc(d.entries, func(e Entry) bool { return strings.EqualFold(e.Name, name) })
	if i < 0 {
		return Entry{}, nil, fmt.Errorf("no key has the name %q: `mcpgate keys list` shows the names", name)
	}
	return d.entries[i], d.list.Content[i], nil
}
