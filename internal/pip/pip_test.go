package pip

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSettings(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pip.conf")
	const text = "\ufeff[global]\r\n  Index_URL = https://a.example/simple\r\n  # cert = none\r\n  extra-index-url =\r\n    https://b.example\r\n    https://c.example\r\n" +
		"[install]\ncert: file\n[download]\nindex-url = https://d.example\n"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PIP_CONFIG_FILE", file)
	t.Setenv("PIP_INDEX_URL", "")
	t.Setenv("PIP_EXTRA_INDEX_URL", "")
	t.Setenv("PIP_CERT", "variable")
	got := Settings()
	if got["index-url"] != "https://a.example/simple" || got["extra-index-url"] != "https://b.example https://c.example" || got["cert"] != "variable" {
		t.Error(got["index-url"], got["extra-index-url"], got["cert"])
	}
}
