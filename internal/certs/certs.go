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
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return Parse(file, data)
}

// LoadWithSystem is [Load], but trusts the system's authorities too.
func LoadWithSystem(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return Extend(nil, file, data)
}

// Extend returns a pool's authorities, or for nil the system's, and those of a file that has been read.
func Extend(pool *x509.CertPool, file string, data []byte) (*x509.CertPool, error) {
	if pool != nil {
		return add(pool.Clone(), file, data)
	}
	system, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("reading the system's certificates: %w", err)
	}
	return add(system, file, data)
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
