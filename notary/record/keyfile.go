package record

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"mcpgate/internal/bom"
)

// A KeyFile is the path of a [Ring]. It is read on every use, so a change
// takes effect at once, and a file that breaks stops signing and verifying.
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
			return fmt.Errorf("%s is a lone PEM key, with no room for a second; make a key file of it with `mcpgate notary keys create --from %[1]s`", f)
		}
		if err := change(ring); err != nil {
			return err
		}
		return f.write(ring)
	})
}

// locked keeps two commands at once from losing a key or a revocation.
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
