package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

const maxSpecBytes = 32 << 20

// readSpec returns a specification, and a name for it that holds no secret.
func readSpec(ctx context.Context, source string) (name string, data []byte, err error) {
	var in io.ReadCloser
	switch name = source; {
	case source == "-":
		name, in = "standard input", os.Stdin
	case strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://"):
		name = "the download"
		if in, err = downloadSpec(ctx, source); err != nil {
			return "", nil, fmt.Errorf("cannot download the specification (%w): check the URL, or save it to a file and import that", err)
		}
	default:
		if in, err = os.Open(source); err != nil {
			return "", nil, fmt.Errorf("%w: check the path", err)
		}
	}
	defer in.Close()
	if data, err = io.ReadAll(io.LimitReader(in, maxSpecBytes+1)); err != nil {
		return "", nil, fmt.Errorf("%w: give one readable file", err)
	}
	if len(data) > maxSpecBytes {
		return "", nil, fmt.Errorf("%s is larger than %d MiB: import a copy whose $refs are not expanded", name, maxSpecBytes>>20)
	}
	return name, data, nil
}

// downloadSpec asks only the host that the user named.
func downloadSpec(ctx context.Context, address string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSpace(address), nil)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL
	}
	client := http.Client{Timeout: 2 * time.Minute, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.URL.Host != request.URL.Host || len(via) > 5 {
			return fmt.Errorf("it redirects to %q", next.URL.Host+next.URL.Path)
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("the answer has status %d", response.StatusCode)
	}
	return response.Body, nil
}

// An imported file starts with a checksum of the rest, as import wrote it.
type imported struct {
	path string
	text []byte
}

func stamp(text []byte) []byte {
	return fmt.Appendf(nil, "# Written by mcpgate import, and yours to edit. Checksum, by which import notices edits: %.6x", sha256.Sum256(text))
}

// writeImported loses no edit. It keeps an edited file for which it has nothing
// new, and otherwise writes nothing at all.
func writeImported(force bool, files ...imported) error {
	var due []imported
	for _, f := range files {
		old, err := os.ReadFile(f.path)
		// An editor or Git may have changed the line ends, which is no edit.
		old = bytes.ReplaceAll(bytes.TrimPrefix(old, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
		switch first, rest, _ := bytes.Cut(old, []byte("\n")); {
		case force || errors.Is(err, fs.ErrNotExist) || bytes.Equal(first, stamp(rest)):
			due = append(due, f)
		case err != nil:
			return fmt.Errorf("%w: choose another --out", err)
		case bytes.Equal(first, stamp(f.text)):
			fmt.Printf("Kept:     %s, with your edits, which override what follows\n", f.path)
		default:
			return fmt.Errorf("%s has been edited, so nothing was written: import to another --out and compare, or replace it with --force", f.path)
		}
	}
	for _, f := range due {
		err := os.MkdirAll(filepath.Dir(f.path), 0o755)
		if err == nil {
			err = renameio.WriteFile(f.path, fmt.Appendf(stamp(f.text), "\n%s", f.text), 0o644)
		}
		if err != nil {
			return fmt.Errorf("%w: choose another --out", err)
		}
		fmt.Printf("Wrote:    %s\n", f.path)
	}
	return nil
}
