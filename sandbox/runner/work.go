package runner

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
)

// workQuery asks for a response that has the report on its first line, and then the work folder as a tar file.
const workQuery = "work"

// maxWorkBytes is above the limits on a job's inputs and disk together.
const maxWorkBytes = 2 << 30

// respondWithWork is called when every process of the job is gone, so the files no longer change.
func (s *service) respondWithWork(w http.ResponseWriter, report Report, scratch string) {
	if err := sendWork(w, report, scratch); err != nil {
		s.log.Error("a job's files could not be sent", "error", describe(err, scratch))
		panic(http.ErrAbortHandler) // a tar file that ends between two entries would pass for a whole one
	}
}

func sendWork(w io.Writer, report Report, scratch string) error {
	work, err := os.OpenRoot(filepath.Join(scratch, "work"))
	if err != nil {
		return err
	}
	defer work.Close()
	line, err := json.Marshal(report)
	if err != nil {
		return err
	}
	if _, err := w.Write(append(line, '\n')); err != nil {
		return err
	}
	files := tar.NewWriter(w)
	if err := files.AddFS(work.FS()); err != nil {
		return err
	}
	return files.Close()
}

func (c *Client) callForWork(req *http.Request, dir string) (report Report, err error) {
	req.URL.RawQuery = workQuery
	body, err := c.open(req)
	if err != nil {
		return report, err
	}
	defer body.Close()
	response := bufio.NewReader(io.LimitReader(body, maxWorkBytes))
	line, err := response.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &report)
	}
	if err == nil {
		err = receiveWork(tar.NewReader(response), dir)
	}
	if err != nil {
		return report, fmt.Errorf("receive the job's files: %w", err)
	}
	return report, nil
}

// receiveWork goes through an os.Root, since the job chose the names and the links. Of a mode it keeps only the exec bit.
func receiveWork(files *tar.Reader, dir string) error {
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
