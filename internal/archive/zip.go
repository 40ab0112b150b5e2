package archive

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
)

// listingBytes is what one entry may spend, on average, in a zip's central directory.
const listingBytes = 512

// WalkZip calls visit for each file of a zip, under its whole name. Like pip, it
// takes a link for a file that holds the link's target. A name that occurs twice
// is refused, because installers differ on which of the two they keep.
func WalkZip(r io.ReaderAt, size int64, b *Budget, visit func(name string, content io.Reader) error) error {
	return walkZip(r, size, b, func(name string, _ fs.FileMode, content io.Reader) error { return visit(name, content) })
}

// UnpackZip is [Unpack] for the files that [WalkZip] would visit.
func UnpackZip(root *os.Root, dir string, r io.ReaderAt, size int64, b *Budget) error {
	w, err := newWriter(root, dir)
	if err != nil {
		return err
	}
	return walkZip(r, size, b, w.unpack)
}

func walkZip(r io.ReaderAt, size int64, b *Budget, visit func(string, fs.FileMode, io.Reader) error) error {
	// The whole listing is read into memory before any entry can be counted.
	limited := &limitedReaderAt{r, int64(b.Files)*listingBytes + trailerBytes}
	entries, err := zip.NewReader(limited, size)
	if errors.Is(err, ErrTooManyFiles) {
		return err
	} else if err != nil {
		return ErrMalformed
	}
	limited.left = math.MaxInt64
	folders, seen := map[string]bool{".": true}, map[string]bool{}
	for _, entry := range entries.File {
		if err := checkPath(entry.Name); err != nil {
			return err
		}
		name, isFolder := path.Clean(entry.Name), strings.HasSuffix(entry.Name, "/")
		// The reader fails if an entry inflates to more than it declares.
		if err := b.charge(name, int64(min(entry.UncompressedSize64, math.MaxInt64)), isFolder, folders); err != nil {
			return err
		}
		if isFolder {
			continue
		}
		if seen[name] {
			return fmt.Errorf("%w: it holds %.100q twice", ErrMalformed, name)
		}
		seen[name] = true
		content, err := entry.Open()
		if err != nil {
			return ErrMalformed
		}
		err = visit(name, entry.Mode(), contentReader{content})
		content.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

type limitedReaderAt struct {
	io.ReaderAt
	left int64
}

func (r *limitedReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	r.left -= int64(len(p))
	if r.left < 0 {
		return 0, ErrTooManyFiles
	}
	return r.ReaderAt.ReadAt(p, offset)
}
