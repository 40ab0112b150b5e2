package fetch

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
)

// MaxBytes is the size of the largest file that Download accepts.
const MaxBytes = 64 << 20

// File is a finished download. Removing it is up to the caller.
type File struct {
	Path        string
	Size        int64
	SHA256      string // in hex, of the bytes as they were served
	ContentType string
}

// Download saves url to a new file in dir. If it fails, it leaves no file behind.
func (c *Client) Download(ctx context.Context, url, dir string) (File, error) {
	response, err := c.get(ctx, url, http.Header{"Accept-Encoding": {"identity"}})
	if err != nil {
		return File{}, err
	}
	defer response.Body.Close()
	if response.ContentLength > MaxBytes {
		return File{}, tooLarge(MaxBytes)
	}
	file, err := os.CreateTemp(dir, "download-")
	if err != nil {
		return File{}, explain(err)
	}
	hash := sha256.New()
	size, err := copyAtMost(io.MultiWriter(file, hash), response.Body, MaxBytes)
	if closeErr := file.Close(); err == nil && closeErr != nil {
		err = explain(closeErr)
	}
	if err != nil {
		os.Remove(file.Name())
		return File{}, err
	}
	return File{
		Path:        file.Name(),
		Size:        size,
		SHA256:      hex.EncodeToString(hash.Sum(nil)),
		ContentType: response.Header.Get("Content-Type"),
	}, nil
}

// A Document is a response's body, and the URL that served it after any redirects.
type Document struct {
	Body     []byte
	Location *url.URL
}

// Document reads url into memory. It lets the server compress the response, and
// limit applies to the inflated size.
func (c *Client) Document(ctx context.Context, url, accept string, limit int64) (Document, error) {
	response, err := c.get(ctx, url, http.Header{"Accept": {accept}, "Accept-Encoding": {"gzip"}})
	if err != nil {
		return Document{}, err
	}
	defer response.Body.Close()
	if response.ContentLength > limit {
		return Document{}, tooLarge(limit)
	}
	var body io.Reader = response.Body
	if response.Header.Get("Content-Encoding") == "gzip" {
		body, err = gzip.NewReader(body)
		if err != nil {
			return Document{}, errors.New("the server's answer is marked as gzip and is not")
		}
	}
	var document bytes.Buffer
	if _, err := copyAtMost(&document, body, limit); err != nil {
		return Document{}, err
	}
	return Document{document.Bytes(), response.Request.URL}, nil
}

func copyAtMost(to io.Writer, from io.Reader, limit int64) (int64, error) {
	size, err := io.Copy(to, io.LimitReader(from, limit+1))
	switch {
	case err != nil:
		return 0, explain(err)
	case size > limit:
		return 0, tooLarge(limit)
	}
	return size, nil
}

func tooLarge(limit int64) error {
	return fmt.Errorf("%w of %d MB", ErrTooLarge, limit>>20)
}
