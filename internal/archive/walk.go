// Package archive reads tarballs as npm does, and zips as pip does, within a budget.
//
// Its errors are safe to show to whoever supplied the archive.
package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip" // faster than the standard one, and inflating is most of a project's check
)

// The reasons for which an archive is refused.
var (
	ErrTooLarge     = errors.New("the archive unpacks to more bytes than the limit")
	ErrTooManyFiles = errors.New("the archive holds more files and folders than the limit")
	ErrUnsafePath   = errors.New("the archive holds an unsafe path")
	ErrMalformed    = errors.New("the archive is not a well-formed gzipped tar file or zip")
)

const (
	maxPathBytes = 1024
	// framingBytes is what one entry may spend on headers and padding.
	framingBytes = 4 << 10
	// trailerBytes allows for the zeros that pad an archive to a whole record.
	trailerBytes = 1 << 20
)

// Budget is what may still be unpacked. Reading an archive reduces it, so one
// Budget can bound several archives together. It is not safe for concurrent use.
type Budget struct {
	Bytes int64
	Files int // entries of any kind, and the folders that their paths imply
}

// DefaultBudget returns 256 MB and 20,000 files, which the largest popular packages fit in.
func DefaultBudget() *Budget {
	return &Budget{Bytes: 256 << 20, Files: 20_000}
}

// Walk calls visit for each regular file, in the archive's order, under the name
// that npm would give it: without the first part of its path. Links and devices
// are skipped. A name can occur twice, and npm keeps the last.
// An error from visit ends the walk and is returned as it is.
func Walk(tgz io.Reader, b *Budget, visit func(name string, content io.Reader) error) error {
	return walk(tgz, b, func(name string, _ *tar.Header, content io.Reader) error {
		return visit(name, content)
	})
}

func walk(tgz io.Reader, b *Budget, visit func(string, *tar.Header, io.Reader) error) error {
	inflated, err := gzip.NewReader(tgz)
	if err != nil {
		return ErrMalformed
	}
	// Extended headers never surface as entries, so the stream needs a bound of its own.
	stream := &io.LimitedReader{R: inflated, N: b.Bytes + int64(b.Files)*framingBytes + trailerBytes}
	entries := tar.NewReader(stream)
	folders := map[string]bool{".": true}
	for {
		header, err := entries.Next()
		switch {
		case stream.N <= 0:
			return ErrTooLarge
		case errors.Is(err, io.EOF):
			return checkTrailer(stream)
		case err != nil:
			return ErrMalformed
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		name, err := installedName(header.Name)
		if err != nil {
			return err
		}
		if err := b.charge(name, header.Size, header.Typeflag == tar.TypeDir, folders); err != nil {
			return err
		}
		if name == "." || (header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeCont) {
			continue
		}
		if err := visit(name, header, contentReader{entries}); err != nil {
			return err
		}
	}
}

// charge needs only the header, so an entry that is too large is refused without being inflated.
func (b *Budget) charge(name string, size int64, isFolder bool, folders map[string]bool) error {
	count := 1
	for dir := path.Dir(name); !folders[dir]; dir = path.Dir(dir) {
		folders[dir] = true
		count++
	}
	if isFolder {
		folders[name] = true
	}
	switch {
	case count > b.Files:
		return ErrTooManyFiles
	case size > b.Bytes:
		return ErrTooLarge
	case size < 0:
		return ErrMalformed
	}
	b.Files -= count
	b.Bytes -= size
	return nil
}

// installedName drops the first part of a path, and gives "." if nothing is left.
func installedName(entry string) (string, error) {
	_, rest, _ := strings.Cut(entry, "/")
	return path.Join(".", rest), checkPath(entry)
}

func checkPath(entry string) error {
	if len(entry) > maxPathBytes {
		return fmt.Errorf("%w: one is longer than %d bytes", ErrUnsafePath, maxPathBytes)
	}
	// A backslash separates folders on Windows, where the package may be installed too.
	parts := strings.Split(strings.ReplaceAll(entry, `\`, "/"), "/")
	if path.IsAbs(entry) || slices.Contains(parts, "..") {
		return fmt.Errorf("%w: %.100q leaves the package's folder", ErrUnsafePath, entry)
	}
	if strings.Contains(entry, "\x00") { // at which Python would cut the name
		return fmt.Errorf("%w: %.100q holds a NUL", ErrUnsafePath, entry)
	}
	return nil
}

// checkTrailer refuses data behind the end marker. Go stops there, but a reader
// that goes on, such as tar -i, would unpack files that were never examined.
func checkTrailer(stream io.Reader) error {
	trailer, err := io.ReadAll(io.LimitReader(stream, trailerBytes+1))
	// ErrHeader means that padding follows the gzip stream itself, which is harmless.
	if err != nil && !errors.Is(err, gzip.ErrHeader) {
		return ErrMalformed
	}
	if len(trailer) > trailerBytes || len(bytes.Trim(trailer, "\x00")) > 0 {
		return fmt.Errorf("%w: data follows its end marker", ErrMalformed)
	}
	return nil
}

// contentReader reports a file that breaks off as a fault of the archive.
type contentReader struct{ entry io.Reader }

func (r contentReader) Read(p []byte) (int, error) {
	n, err := r.entry.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = ErrMalformed
	}
	return n, err
}
