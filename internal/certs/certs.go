// Package certs reads files of trusted certificate authorities.
package certs

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"os"

	"mcpgate/internal/bom"
)

// Load returns the authorities in a PEM file, and no others. Without a file it
// returns nil, which crypto/tls reads as the system's authorities.
func Load(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	return load(x509.NewCertPool(), file)
}

// LoadWithSystem is [Load], but trusts the system's authorities too.
func LoadWithSystem(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	system, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("reading the system's certificates: %w", err)
	}
	return load(system, file)
}

// Parse is [Load] for a file that has been read. Its name is only for errors.
func Parse(file string, data []byte) (*x509.CertPool, error) {
	return add(x509.NewCertPool(), file, data)
}

// CheckComplete refuses PEM data that breaks off, as a file does while it is
// being renewed. Go would use the blocks before the break without a word.
func CheckComplete(file string, data []byte) error {
	inBlock := false
	for line := range bytes.Lines(data) {
		if bytes.HasPrefix(line, []byte("-----BEGIN")) {
			inBlock = true
		} else if bytes.HasPrefix(line, []byte("-----END")) {
			inBlock = false
		}
	}
	if inBlock {
		return fmt.Errorf("%s ends in the middle of a PEM block", file)
	}
	return nil
}

func load(pool *x509.CertPool, file string) (*x509.CertPool, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return add(pool, file, data)
}

func add(pool *x509.CertPool, file string, data []byte) (*x509.CertPool, error) {
	data = bom.Decode(data)
	if err := CheckComplete(file, data); err != nil {
		return nil, err
	}
	if !pool.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, nil
}
