package notary

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"mcpgate/notary/record"
)

// Keys locates the notary's signing keys. The errors of its methods tell the
// operator which flag to correct.
type Keys struct {
	StateDir string
	File     string // if empty, a file in StateDir
	Issuer   string
	// FlagPrefix precedes the names of the notary's flags, as "notary-" does under `mcpgate run`.
	FlagPrefix string
}

func (k Keys) flag(name string) string { return "--" + k.FlagPrefix + name }

func (k Keys) file() record.KeyFile {
	return record.KeyFile(cmp.Or(k.File, filepath.Join(k.StateDir, "notary", "keys.json")))
}

// Read returns the keys. It never creates them.
func (k Keys) Read() (*record.Ring, error) {
	ring, err := k.file().Read()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w\nMake keys with `mcpgate notary keys create`, or name yours with %s", err, k.flag("keys"))
	case err != nil:
		return nil, fmt.Errorf("%w\nCheck --state-dir and %s", err, k.flag("keys"))
	}
	return ring, nil
}

// defaultIsMissing reports whether an error from Read means that there are no
// keys yet. A missing file that the operator named is a mistake instead.
func (k Keys) defaultIsMissing(err error) bool {
	return k.File == "" && errors.Is(err, fs.ErrNotExist)
}

// ensure creates the default key file on first use.
func (k Keys) ensure() error {
	if _, err := k.Read(); !k.defaultIsMissing(err) {
		return err
	}
	err := k.file().Create(record.NewRing())
	if err != nil && !errors.Is(err, fs.ErrExist) { // another process may have created it meanwhile
		return badStateDir(err)
	}
	return nil
}

func badStateDir(err error) error { return fmt.Errorf("%w\nGive --state-dir a writable folder", err) }

// Create writes a key file with the private key in the PEM file from, or with a new key if from is empty.
func (k Keys) Create(from string) error {
	ring := record.NewRing()
	if from != "" {
		imported, err := record.KeyFile(from).Read()
		if err != nil {
			return fmt.Errorf("%w\nCorrect --from", err)
		}
		ring = imported
	}
	err := k.file().Create(ring)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w\nAdd a key to it with `mcpgate notary keys rotate`, or name a new file with --keys", err)
	}
	return err
}

// Rotate retires the active key and creates a new one.
func (k Keys) Rotate() error {
	return k.change(func(ring *record.Ring) error {
		ring.Rotate()
		return nil
	})
}

// Revoke invalidates the records of a key. The reason is published.
func (k Keys) Revoke(id, reason string) error {
	id = strings.ToLower(strings.TrimSpace(id))
	return k.change(func(ring *record.Ring) error { return ring.Revoke(id, reason) })
}

func (k Keys) change(edit func(*record.Ring) error) error {
	if _, err := k.Read(); err != nil { // its errors have the hints
		return err
	}
	return k.file().Change(edit)
}

// Lists returns the list of these keys, or none if they are yet to be created.
func (k Keys) Lists() ([]record.KeyList, error) {
	ring, err := k.Read()
	switch {
	case k.defaultIsMissing(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return []record.KeyList{ring.Public(k.Issuer)}, nil
}

// VerifyFile verifies a saved record with these keys, if there are any, and the
// key lists in trusted. If artifact is not empty, that file's hash is compared
// with the record's. The file name "-" means standard input.
func (k Keys) VerifyFile(ctx context.Context, file, artifact string, trusted []string) (record.Verification, error) {
	saved, err := readSaved(file, artifact)
	if err != nil {
		return record.Verification{}, err
	}
	own, err := k.Lists()
	switch {
	case err != nil:
		return record.Verification{}, err
	case len(own) == 0 && len(trusted) == 0:
		return record.Verification{}, fmt.Errorf("there are no keys to verify with\nGive --trust the issuer's key list, which its gateway serves at %s", KeysPath)
	}
	trust, err := record.NewTrust(trusted)
	if err != nil {
		return record.Verification{}, fmt.Errorf("%w\nCorrect --trust", err)
	}
	v, err := trust.Verify(ctx, saved.Claim, own...)
	if err != nil && v.KeyID == "" { // the key may be in a list that could not be read
		return record.Verification{}, fmt.Errorf("%w\nCorrect --trust, or try again", err)
	}
	return saved.Confirm(v), nil
}

func readSaved(file, artifact string) (record.Saved, error) {
	data, err := readInput(file)
	if err != nil {
		return record.Saved{}, err
	}
	saved, err := record.ParseSaved(data)
	if err != nil {
		return record.Saved{}, fmt.Errorf("%s: %w\nSave one with `mcpgate notary check --json`", file, err)
	}
	if artifact != "" {
		content, err := readInput(artifact)
		if err != nil {
			return record.Saved{}, err
		}
		sum := sha256.Sum256(content)
		saved.ContentSHA256 = hex.EncodeToString(sum[:])
	}
	return saved, nil
}

func readInput(file string) ([]byte, error) {
	if file == "-" {
		return io.ReadAll(os.Stdin)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%w: check the path", err)
	}
	return data, nil
}
