package e2e

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

func TestRenewedCertificatesAreServed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	served := testkit.NewCertificate(t, "127.0.0.1")
	testkit.WriteVolume(t, dir, served.Files(t))
	gw := rig.Run(t, "--demo", "--tls-cert", filepath.Join(dir, "tls.crt"), "--tls-key", filepath.Join(dir, "tls.key"))
	u, _ := url.Parse(gw.URL)

	each := func(put func(path, text string) error) func(map[string]string) {
		return func(files map[string]string) {
			for name, text := range files {
				if err := put(filepath.Join(dir, name), text); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	write := func(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }
	for _, c := range []struct {
		how     string
		install func(files map[string]string)
	}{
		{"swapped, as by Kubernetes", func(files map[string]string) { testkit.WriteVolume(t, dir, files) }},
		{"relinked, as by certbot", each(func(path, text string) error {
			return errors.Join(write(path+".2", text), os.Remove(path), os.Symlink(path+".2", path))
		})},
		{"renamed", each(func(path, text string) error {
			return errors.Join(write(path+".new", text), os.Rename(path+".new", path))
		})},
		{"rewritten", each(write)},
	} {
		served = testkit.NewCertificate(t, "127.0.0.1")
		c.install(served.Files(t))
		testkit.Eventually(t, "the certificate is served that was "+c.how, func() bool { return served.Served(u.Host) })
	}

	next := testkit.NewCertificate(t, "127.0.0.1")
	chain, key := next.Files(t)["tls.crt"], next.Files(t)["tls.key"]
	for complaint, half := range map[string]map[string]string{
		"does not match":            {"tls.crt": chain, "tls.key": served.Files(t)["tls.key"]},
		"the middle of a PEM block": {"tls.crt": chain + chain[:100], "tls.key": key},
	} {
		each(write)(half)
		testkit.Eventually(t, "the log says "+complaint, func() bool { return strings.Contains(gw.Log(), complaint) })
		if !served.Served(u.Host) {
			t.Errorf("the old certificate is gone, after %q", complaint)
		}
	}
	each(write)(next.Files(t))
	testkit.Eventually(t, "the finished pair is served", func() bool { return next.Served(u.Host) })
}
