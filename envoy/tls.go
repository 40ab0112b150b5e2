package envoy

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"mcpgate/internal/bom"
	"mcpgate/internal/certs"
	"mcpgate/internal/filewatch"
)

// TLS names the PEM files of the listener.
type TLS struct {
	CertFile, KeyFile string
	// ClientCAFile, if set, makes Envoy ask for a client certificate. A client may
	// send none, but one that does not chain to this file fails the handshake.
	ClientCAFile string
	// WatchedDir is a folder that Envoy watches: it rereads the files when anything
	// is renamed into it. By default Envoy watches the files' own folders, which
	// suits a Kubernetes volume.
	WatchedDir string
}

// Check returns an error if Envoy could not serve the files as they are now.
func (t TLS) Check() error {
	_, err := t.load(filewatch.Snapshot{})
	return err
}

// load reads all the files before it checks any, so that all of them are watched even if one is bad.
func (t TLS) load(files filewatch.Snapshot) (tls.Certificate, error) {
	chain, chainErr := files.ReadFile(t.CertFile)
	key, keyErr := files.ReadFile(t.KeyFile)
	err := errors.Join(chainErr, keyErr, CheckPEM(t.CertFile, chain), certs.CheckComplete(t.KeyFile, key), t.checkClientCA(files))
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
}

func (t TLS) checkClientCA(files filewatch.Snapshot) error {
	if t.ClientCAFile == "" {
		return nil
	}
	data, err := files.ReadFile(t.ClientCAFile)
	if err != nil {
		return err
	}
	if err := CheckPEM(t.ClientCAFile, data); err != nil {
		return err
	}
	_, err = certs.Parse(t.ClientCAFile, data)
	return err
}

// CheckPEM rejects certificate files that package certs can read and Envoy cannot.
// Go skips a damaged block, where Envoy refuses the whole file. Envoy also does
// not see a block that follows a byte order mark. The file's name is only for errors.
func CheckPEM(file string, data []byte) error {
	if err := certs.CheckComplete(file, data); err != nil {
		return err
	}
	blocks, certificates := 0, 0
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		blocks++
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificates++
		// Only the outer structure is checked. Go's X.509 parser rejects some old roots that Envoy accepts.
		var certificate struct{ Body, Algorithm, Signature asn1.RawValue }
		if _, err := asn1.Unmarshal(block.Bytes, &certificate); err != nil {
			return fmt.Errorf("%s holds a damaged certificate", file)
		}
	}
	started := 0
	for line := range bytes.Lines(data) {
		if bytes.HasPrefix(line, []byte("-----BEGIN ")) {
			started++
		}
	}
	if blocks < started {
		return fmt.Errorf("%s holds a damaged PEM block", file)
	}
	if certificates == 0 && !bytes.Equal(bom.Decode(data), data) {
		return fmt.Errorf("%s starts with a byte order mark, which Envoy cannot read: save it as UTF-8 without one", file)
	}
	return nil
}

// Watch makes Envoy reload the files whenever they change, until ctx ends.
// Envoy itself notices only renames, so it would miss a file that is rewritten,
// or relinked as certbot does.
func (t TLS) Watch(ctx context.Context, log *slog.Logger) {
	// The files may have changed since Envoy read them.
	initial := filewatch.Snapshot{}
	if _, err := t.load(initial); err == nil {
		_ = t.triggerReload() // If this keeps failing, the next change logs it.
	}
	for _, err := range filewatch.Changes(ctx, 500*time.Millisecond, initial, t.load) {
		if err == nil {
			err = t.triggerReload()
		}
		if err != nil {
			log.Warn("keeping the old certificate until the TLS files are corrected", "error", err)
			continue
		}
		log.Info("certificate reloaded", "file", t.CertFile)
	}
}

func (t TLS) triggerReload() error {
	return renameio.WriteFile(filepath.Join(t.WatchedDir, "renewed"), nil, 0o600, renameio.WithTempDir(t.WatchedDir))
}
