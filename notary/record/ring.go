package record

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"mcpgate/internal/bom"
)

// ringFormat is the version of a key file.
const ringFormat = 1

// A Ring is a notary's own keys, oldest first. Exactly one is active, and only
// that one includes the private key.
type Ring struct {
	Format int       `json:"format"`
	Keys   []ringKey `json:"keys"`
}

type ringKey struct {
	Key
	Seed []byte `json:"privateSeedBase64,omitzero"`
}

// NewRing returns a ring of one new key.
func NewRing() *Ring {
	r := &Ring{Format: ringFormat}
	r.Rotate()
	return r
}

// ParseRing reads a key file: a ring, or one Ed25519 private key in PEM.
func ParseRing(data []byte) (*Ring, error) {
	data = bom.Decode(data)
	if block, _ := pem.Decode(data); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		private, ok := parsed.(ed25519.PrivateKey)
		if !ok {
			return nil, errors.New("it is not an unencrypted Ed25519 private key; make one with `openssl genpkey -algorithm ed25519`")
		}
		return &Ring{ringFormat, []ringKey{activeKey(private, "")}}, nil
	}

	var r Ring
	if json.Unmarshal(data, &r) != nil || r.Format == 0 { // the parser's error could quote the key
		return nil, errors.New("it is neither a key file from `mcpgate notary keys create` nor a PEM key")
	}
	if r.Format != ringFormat {
		return nil, fmt.Errorf("it has format %d, and this version reads %d; upgrade mcpgate", r.Format, ringFormat)
	}
	return &r, r.check()
}

func (r *Ring) check() error {
	active := 0
	for _, key := range r.Keys {
		if err := key.check(); err != nil {
			return err
		}
		if key.Status != Active {
			continue
		}
		if len(key.Seed) != ed25519.SeedSize || !bytes.Equal(activeKey(ed25519.NewKeyFromSeed(key.Seed), "").Public, key.Public) {
			return fmt.Errorf("the active key %s does not have its private half", key.KeyID)
		}
		active++
	}
	if active != 1 {
		return fmt.Errorf("it has %d active keys, and needs one", active)
	}
	return nil
}

func activeKey(private ed25519.PrivateKey, since string) ringKey {
	public := private.Public().(ed25519.PublicKey)
	return ringKey{Key{KeyID: keyID(public), Algorithm: Algorithm, Public: public, Status: Active, Since: since}, private.Seed()}
}

func (r *Ring) active() ringKey {
	return r.Keys[slices.IndexFunc(r.Keys, func(k ringKey) bool { return k.Status == Active })]
}

// Active returns the public key of the pair that signs.
func (r *Ring) Active() Key { return r.active().Key }

// Public returns the list to publish.
func (r *Ring) Public(issuer string) KeyList {
	list := KeyList{Issuer: issuer}
	for _, key := range r.Keys {
		list.Keys = append(list.Keys, key.Key)
	}
	return list
}

// Rotate retires the active key, erases its private key, and makes a new one.
func (r *Ring) Rotate() {
	for i := range r.Keys {
		if key := &r.Keys[i]; key.Status == Active {
			key.Status, key.Seed = Retired, nil
		}
	}
	_, private, _ := ed25519.GenerateKey(nil) // the system's randomness never fails
	r.Keys = append(r.Keys, activeKey(private, now()))
}

// Revoke makes a key's records invalid. An active key is replaced first.
func (r *Ring) Revoke(id, reason string) error {
	i := slices.IndexFunc(r.Keys, func(k ringKey) bool { return k.KeyID == id })
	switch {
	case i < 0:
		return fmt.Errorf("there is no key %q; `mcpgate notary keys list` shows the ids", id)
	case r.Keys[i].Status == Revoked:
		return nil
	case r.Keys[i].Status == Active:
		r.Rotate()
	}
	r.Keys[i].Status, r.Keys[i].RevokedAt, r.Keys[i].Reason = Revoked, now(), reason
	return nil
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// A KeyFile is the path of a [Ring]. It is read on every use, so a change
// takes effect at once, and nothing is signed or verified while the file is invalid.
type KeyFile string

// Read returns the ring.
func (f KeyFile) Read() (*Ring, error) {
	data, err := os.ReadFile(string(f))
	if err != nil {
		return nil, err
	}
	ring, err := ParseRing(data)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", f, err)
	}
	return ring, nil
}

// Create writes a ring. If the file exists, the error is [fs.ErrExist].
func (f KeyFile) Create(ring *Ring) error {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o700); err != nil {
		return err
	}
	return f.locked(func() error {
		switch _, err := os.Lstat(string(f)); {
		case err == nil:
			return fmt.Errorf("%s: %w", f, fs.ErrExist)
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
		return f.write(ring)
	})
}

// Change applies change to the ring, and saves it.
func (f KeyFile) Change(change func(*Ring) error) error {
	if target, err := filepath.EvalSymlinks(string(f)); err == nil {
		f = KeyFile(target) // a signer may be reading the file itself, and not this link
	}
	return f.locked(func() error {
		ring, err := f.Read()
		if err != nil {
			return err
		}
		data, _ := os.ReadFile(string(f))
		if block, _ := pem.Decode(bom.Decode(data)); block != nil {
			return fmt.Errorf("%s is a lone PEM key, which cannot hold a second key; make a key file of it with `mcpgate notary keys create --from %[1]s`", f)
		}
		if err := change(ring); err != nil {
			return err
		}
		return f.write(ring)
	})
}

// locked runs do under a file lock, so that concurrent commands cannot lose a key or a revocation.
func (f KeyFile) locked(do func() error) error {
	lock := flock.New(string(f) + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	return errors.Join(do(), lock.Unlock())
}

func (f KeyFile) write(ring *Ring) error {
	data, err := json.Marshal(ring, jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	return renameio.WriteFile(string(f), append(data, '\n'), 0o600)
}
