package packaged

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/renameio/v2"

	"mcpgate/internal/wait"
	"mcpgate/notary"
	"mcpgate/notary/record"
)

// ErrCheck marks the failure of a check by the gateway's own notary, which is costly to repeat.
var ErrCheck = errors.New("the gateway's own check failed")

// An Installer keeps records and trees in the notary's state folder. Several processes may share that.
type Installer struct {
	Notary notary.Config
	// MayHaveReplicas forbids a record of the gateway's own, since each replica would resolve the dependencies anew.
	MayHaveReplicas bool

	turns wait.Turns
	mu    sync.Mutex
	trust *record.Trust
}

func (i *Installer) path(parts ...string) string {
	dir, _ := filepath.Abs(i.Notary.Keys.StateDir) // If the working directory is gone, the first use says so.
	return filepath.Join(dir, "packages", filepath.Join(parts...))
}

// Record returns the package's record, if that is valid and approves it. For a config that names none,
// it has the package checked, once, and tells progress before it does.
func (i *Installer) Record(ctx context.Context, p *Package, progress func(string)) (*Record, error) {
	if p.RecordFile == "" {
		var err error
		if p, err = i.withOwnRecord(ctx, *p, progress); err != nil {
			return nil, err
		}
	}
	r, err := p.ReadRecord()
	if err == nil {
		err = i.Verify(ctx, r)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (i *Installer) withOwnRecord(ctx context.Context, p Package, progress func(string)) (*Package, error) {
	if i.MayHaveReplicas {
		return nil, errors.New("replicas that share a Redis must share the package's record, or each could run other dependencies: add record: FILE to the source, and write that with `mcpgate lock`")
	}
	name := strings.NewReplacer("/", "+", ":", "+").Replace(p.String())
	if len(p.Args) > 0 { // a record signs them, for one command or for all
		name += fmt.Sprintf("-%.4x", sha256.Sum256(fmt.Appendf(nil, "%q %q", p.Bin, p.Args)))
	}
	file := i.path("records", name+".json")
	release, err := i.turns.Take(ctx, file)
	if err != nil {
		return nil, err
	}
	defer release()
	if p.Record, err = os.ReadFile(file); errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			return nil, badStateDir(err)
		}
		progress("checking the package")
		if err = i.check(ctx, &p, file, progress); err != nil {
			err = fmt.Errorf("%w: %w", ErrCheck, err)
		}
	}
	p.RecordFile, p.isKept = file, true
	return &p, err
}

func badStateDir(err error) error { return fmt.Errorf("%w: give --state-dir a writable folder", err) }

// Lock writes the record that the config names, if it is missing, or is for another version or other arguments.
func (i *Installer) Lock(ctx context.Context, p *Package, progress func(string)) (written bool, _ error) {
	if _, err := p.ReadRecord(); p.RecordFile == "" || len(p.Record) > 0 && !errors.Is(err, errOutdated) {
		return false, nil
	}
	if err := i.check(ctx, p, p.RecordFile, progress); err != nil {
		return false, err
	}
	return true, nil
}

// check gives p a new record, and saves that in file. One that could not be used is not kept, since another run may differ.
func (i *Installer) check(ctx context.Context, p *Package, file string, progress func(string)) error {
	result, err := notary.CheckLocally(ctx, i.Notary, p.String(), p.launch(), progress)
	if err != nil {
		return err
	}
	if !result.Checked {
		return fmt.Errorf("%s could not be checked: %s", p.Spec, result.Reason)
	}
	data, err := json.Marshal(result, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	if _, err := p.parseRecord(data); err != nil && result.Verdict != record.Approved {
		return fmt.Errorf("%w. %s", err, result.VerdictReason)
	} else if err != nil {
		return err
	}
	data = append(data, '\n')
	p.Record, p.Unreadable = data, ""
	return renameio.WriteFile(file, p.Record, 0o644, renameio.WithTempDir(filepath.Dir(file)))
}

// Verify checks a record's signature with the keys as they are now.
func (i *Installer) Verify(ctx context.Context, r *Record) error {
	own, err := i.Notary.Keys.Lists()
	if err != nil {
		return err
	}
	trust, err := i.trusted()
	if err != nil {
		return fmt.Errorf("%w: correct --notary-trust", err)
	}
	v, listErr := trust.Verify(ctx, r.saved.Claim, own...)
	switch v = r.saved.Confirm(v); {
	case v.Valid:
		return nil
	case v.KeyID != "", v.Altered:
		return fmt.Errorf("%s: %s: %s", r.of.RecordFile, v.Reason, r.of.renewal())
	}
	return errors.Join(fmt.Errorf("%s: %s: give --notary-trust its issuer's key list, from `mcpgate notary keys list --json`, or %s",
		r.of.RecordFile, v.Reason, r.of.renewal()), listErr)
}

// trusted tries again after a failure, so that a key list which is missing costs only the packages, and only while it is.
func (i *Installer) trusted() (_ *record.Trust, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.trust == nil {
		i.trust, err = record.NewTrust(i.Notary.Trust)
	}
	return i.trust, err
}
