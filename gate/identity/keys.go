package identity

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate/identity/keyfile"
	"mcpgate/mcpcore"
)

// Keys authenticates callers by the gateway's own keys, whose hashes are in a file.
type Keys struct {
	bearer
	table atomic.Pointer[keyTable]
}

type keyTable struct {
	entries []keyfile.Entry
	byHash  map[keyfile.Hash]*holder
}

type holder struct {
	keyfile.Entry
	caller Caller
}

// ParseKeys reads a key file. The name is only for messages, and any error is a list of yamlfile.Mistakes.
func ParseKeys(name string, data []byte) (*Keys, error) {
	entries, err := keyfile.Parse(name, data)
	if err != nil {
		return nil, err
	}
	table := &keyTable{entries: entries, byHash: map[keyfile.Hash]*holder{}}
	for _, e := range entries {
		actor := map[string]string{"id": e.Name}
		maps.Copy(actor, e.Attributes)
		h := &holder{e, Caller{Caller: catalog.Caller{Actor: actor, Sparse: true}, ID: "key " + e.UID, FromKeyFile: true}}
		table.byHash[e.Hash] = h
		if e.Previous != nil {
			table.byHash[e.Previous.Hash] = h
		}
	}
	k := &Keys{}
	k.table.Store(table)
	return k, nil
}

// Entries are the file's holders, in its order. They must not be changed.
func (k *Keys) Entries() []keyfile.Entry { return k.table.Load().entries }

// Holder returns the caller with an ID, without a credential. It returns nil if that holder is gone, revoked or expired.
func (k *Keys) Holder(id string) *Caller {
	for _, h := range k.table.Load().byHash {
		if h.caller.ID == id && !h.Revoked && !h.Expired(time.Now()) {
			return new(h.caller)
		}
	}
	return nil
}

// Replace makes k, which may be in service, hold the keys of next.
func (k *Keys) Replace(next *Keys) { k.table.Store(next.table.Load()) }

// ProtectsEveryMessage is true, so that a stranger does not learn even which tools there are.
func (*Keys) ProtectsEveryMessage() bool { return true }

// Challenge asks for a key. Many clients answer any 401 by looking for OAuth, so it says that there is none.
func (*Keys) Challenge(...string) *mcpcore.Error {
	return mcpcore.Unauthorized.Errorf("send the header Authorization: Bearer KEY, with a key from this gateway's operator; it does not use OAuth")
}

// Authenticate returns the holder of a key, who has no upstream token.
func (k *Keys) Authenticate(_ context.Context, r Request) (*Caller, *mcpcore.Error) {
	// The lookup's timing can tell only about the hash, from which no key follows.
	hash, now := keyfile.HashOf(r.Credential), time.Now()
	h := k.table.Load().byHash[hash]
	switch {
	case h == nil:
		return nil, errUnknownKey()
	case h.Revoked:
		return nil, mcpcore.RevokedKey.Errorf("this key has been revoked; ask the gateway's operator for another")
	case hash != h.Hash && h.Previous.Expired(now):
		return nil, mcpcore.RevokedKey.Errorf("this key has been replaced; use the new one")
	case h.Expired(now):
		return nil, mcpcore.Unauthorized.Errorf("this key expired at %s; ask the gateway's operator for another", h.Expires.Format(time.RFC3339))
	}
	caller := h.caller
	caller.Credential, caller.SealingSecret = r.Credential, r.Credential
	return &caller, nil
}

// Known is Authenticate, which never waits.
func (k *Keys) Known(r Request) *Caller {
	caller, _ := k.Authenticate(context.Background(), r)
	return caller
}

func errUnknownKey() *mcpcore.Error {
	return mcpcore.Unauthorized.Errorf("the key was not accepted; check that it is whole and meant for this server")
}
