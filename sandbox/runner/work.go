package runner

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// workQuery asks for the work folder, as a tar file that follows the report on the stream.
const workQuery = "work"

// maxWorkBytes is above the limits on a job's inputs and disk together.
const maxWorkBytes = 2 << 30

// sendWork is called when every process of the job is gone, so the files no longer change.
func (s stream) sendWork(scratch string) error {
	work, err := os.OpenRoot(filepath.Join(scratch, "work"))
	if err != nil {
		return err
	}
	defer work.Close()
	files := tar.NewWriter(s.out)
	if err := files.AddFS(work.FS()); err != nil {
		return err
	}
	if err := files.Close(); err != nil {
		return err
	}
	return s.send(event{}) // without it, a tar file that ends between two entries would pass for a whole one
}

func (s stream) receiveWork(dir string) error {
	s.limit.N = maxWorkBytes
	err := unpackWork(tar.NewReader(s.in), dir)
	if err == nil {
		err = s.receive(&event{})
	}
	if err != nil {
		return fmt.Errorf("receive the job's files: %w", err)
	}
	return nil
}

// unpackWork goes through an os.Root, since the job chose the names and the links. Of a mode it keeps only the exec bit.
func unpackWork(files *tar.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case header.Typeflag == tar.TypeDir:
			err = root.MkdirAll(header.Name, 0o755)
		case header.Typeflag == tar.TypeSymlink:
			err = root.Symlink(header.Linkname, header.Name)
		default:
			var f *os.File
			if f, err = root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644|header.FileInfo().Mode()&0o111); err == nil {
				_, err = io.Copy(f, files)
				err = errors.Join(err, f.Close())
			}
		}
		if err != nil {
			return err
		}
	}
}
