package envoy

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

// TLS names the PEM files of the listener.
type TLS struct {
	CertFile, KeyFile string
	// ClientCAFile, if set, makes Envoy ask for a client certificate, and end
	// the handshake if one is given that does not chain to it.
	ClientCAFile string
	// Trigger is a folder: Envoy reads the files again when something is renamed
	// into it. By default their own folders are, which suits a Kubernetes volume.
	Trigger string
}

// Check reports why the files cannot be served as they are now.
func (t TLS) Check() error {
	chain, chainErr := readPEM(t.CertFile)
	key, keyErr := readPEM(t.KeyFile)
	if err := errors.Join(chainErr, keyErr); err != nil {
		return err
	}
	if _, err := tls.X509KeyPair(chain, key); err != nil || t.ClientCAFile == "" {
		return err
	}
	roots, err := readPEM(t.ClientCAFile)
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(roots) {
		return fmt.Errorf("%s holds no PEM certificate", t.ClientCAFile)
	}
	return err
}

// readPEM refuses a file that breaks off, which Go would read up to the break.
func readPEM(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if bytes.Contains(rest, []byte("-----BEGIN")) && !bytes.Contains(rest, []byte("-----END")) {
			return nil, fmt.Errorf("%s ends in the middle of a PEM block", file)
		}
	}
	return data, err
}

// Follow makes Envoy take up renewed files, until ctx ends. Envoy itself notices
// only renames, and so would miss a file that is rewritten, or relinked as
// certbot does.
func (t TLS) Follow(ctx context.Context, log *slog.Logger) {
	served := t.digest()
	previous := served
	// The files may have changed since Envoy read them.
	if t.Check() == nil {
		_ = t.pullTrigger() // a failure will be logged when it matters
	}
	for sleep(ctx, 500*time.Millisecond) == nil {
		current := t.digest()
		if settled := current == previous; !settled || current == served {
			previous = current
			continue
		}
		served = current
		err := t.Check()
		if err == nil {
			err = t.pullTrigger()
		}
		if err != nil {
			log.Warn("keeping the old certificate until the TLS files are corrected", "error", err)
			continue
		}
		log.Info("certificate reloaded", "file", t.CertFile)
	}
}

func (t TLS) pullTrigger() error {
	return renameio.WriteFile(filepath.Join(t.Trigger, "renewed"), nil, 0o600, renameio.WithTempDir(t.Trigger))
}

func (t TLS) digest() (sums [3][sha256.Size]byte) {
	for i, file := range []string{t.CertFile, t.KeyFile, t.ClientCAFile} {
		data, _ := os.ReadFile(file) // a missing file is a state like any other, which Check reports
		sums[i] = sha256.Sum256(data)
	}
	return sums
}
