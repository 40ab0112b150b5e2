package certs_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcpgate/internal/bom"
	"mcpgate/internal/certs"
)

func TestLoad(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	clean := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))

	for name, tc := range map[string]struct{ saved, wantErr string }{
		"clean":            {clean, ""},
		"saved on Windows": {bom.Mark + strings.ReplaceAll(clean, "\n", "\r\n"), ""},
		"with a comment":   {clean + "# Add others from -----BEGIN on.\n", ""},
		"empty":            {"", "holds no PEM certificate"},
		"cut short":        {clean + clean[:100], "ends in the middle of a PEM block"},
	} {
		file := filepath.Join(t.TempDir(), "ca.pem")
		if err := os.WriteFile(file, []byte(tc.saved), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, load := range []func(string) (*x509.CertPool, error){certs.Load, certs.LoadWithSystem} {
			roots, err := load(file)
			if err == nil {
				_, err = server.Certificate().Verify(x509.VerifyOptions{Roots: roots})
			}
			if (err == nil) != (tc.wantErr == "") || !strings.Contains(fmt.Sprint(err), tc.wantErr) {
				t.Errorf("%s: got error %v, want %q", name, err, tc.wantErr)
			}
		}
	}
}

func TestNoFileMeansTheSystem(t *testing.T) {
	if roots, err := certs.Load(""); roots != nil || err != nil {
		t.Errorf("got %v, %v; want nil, nil", roots, err)
	}
}
