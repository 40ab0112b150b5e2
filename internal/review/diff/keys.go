package diff

import (
	"cmp"
	"time"

	"mcpgate/gate/identity/keyfile"
	"mcpgate/internal/server/config"
	"mcpgate/internal/yamlfile"
)

func isKeyFile(root *yamlfile.Node) bool {
	return root.Get("version") != nil && root.Get("keys") != nil
}

// A keyFileSide is a key file that is compared by itself.
type keyFileSide struct{ entries []keyfile.Entry }

func readKeyFile(name string, data []byte) (*side, error) {
	entries, err := keyfile.Parse(name, data)
	return &side{keys: &keyFileSide{entries}}, err
}

// compareKeyFiles compares the files that two configs name, if both name one.
func (s scope) compareKeyFiles(before, after *config.KeyFile) {
	switch {
	case before == nil || after == nil:
	case before.Keys == nil || after.Keys == nil:
		s.report.caveat("A config's key file is not at hand, so the keys were not compared.")
	default:
		s.compareKeys(before.Keys.Entries(), after.Keys.Entries())
	}
}

func (s scope) compareKeys(before, after []keyfile.Entry) {
	removed, added := pairUp(before, after, s.compareKey,
		func(a, b keyfile.Entry) bool { return a.Name == b.Name },
		func(a, b keyfile.Entry) bool { return a.UID == b.UID })
	for _, e := range removed {
		if e.Revoked {
			s.in(e.Name).add(Note, "the revoked key is removed, so its name can be given out again")
		} else {
			s.in(e.Name).add(Breaking, "the key is removed")
		}
	}
	for _, e := range added {
		if e.Revoked {
			s.in(e.Name).add(Note, "the key is new, and revoked")
		} else {
			s.in(e.Name).show(Looser, "the key is new: its holder may call", nil, settingsOf(e.Attributes))
		}
	}
}

func (s scope) compareKey(old, now keyfile.Entry) {
	s = s.in(old.Name)
	switch {
	case old.Revoked && now.Revoked:
		return
	case now.Revoked:
		s.add(Breaking, "the key is revoked")
		return
	case old.Revoked:
		s.add(Looser, "the holder was revoked, and may call again")
	}
	if old.Name != now.Name {
		s.in("name").show(Review, "rules and APIs see another actor.id", old.Name, now.Name)
	}
	if old.UID != now.UID {
		s.in("uid").add(Review, "the holder has other limits and idempotency records")
	}
	eachEntry(withValues(Review, "the rules see another value for this attribute"))(s.in("attributes"), settingsOf(old.Attributes), settingsOf(now.Attributes))
	if old.Hash != now.Hash {
		s.add(Review, "the key is replaced")
	}
	if p := now.Previous; p != nil && !p.Expired(time.Now()) && (old.Previous == nil || *old.Previous != *p) {
		s.in("previous").add(Review, "a second key works until %s", expiry(*p))
	}
	if !old.Expires.Equal(now.Expires) {
		if old.Expired(cmp.Or(now.Expires, old.Expires)) {
			s.in("expires").show(Looser, "the key works for longer", expiry(old.Key), expiry(now.Key))
		} else {
			s.in("expires").show(Breaking, "the key stops working sooner", expiry(old.Key), expiry(now.Key))
		}
	}
}

func expiry(k keyfile.Key) string {
	if k.Expires.IsZero() {
		return "never"
	}
	return k.Expires.Format(time.RFC3339)
}
