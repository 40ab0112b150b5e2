package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"mcpgate/internal/archive"
)

// The default limits on all of a job's inputs together, after unpacking.
const (
	maxInputBytes = 768 << 20
	maxInputFiles = 80_000
)

func (j Job) check() error {
	for _, step := range j.Steps {
		if len(step.Argv) == 0 {
			return fmt.Errorf("step %q has no program", step.Name)
		}
		if step.Dir != "" && !filepath.IsLocal(step.Dir) {
			return fmt.Errorf("the folder of step %q is outside the scratch folder", step.Name)
		}
	}
	return nil
}

// writeInputs puts the job's files in the scratch folder. Their names are untrusted, so every operation
// goes through an os.Root at the work folder, which keeps even the job's home folder out of reach.
func (j Job) writeInputs(scratch string, parts *multipart.Reader) error {
	work, err := os.OpenRoot(filepath.Join(scratch, "work"))
	if err != nil {
		return err
	}
	defer work.Close()
	budget := new(cmp.Or(j.InputLimit, archive.Budget{Bytes: maxInputBytes, Files: maxInputFiles}))
	for _, in := range j.Inputs {
		content, err := parts.NextPart()
		if err == nil {
			err = in.write(work, content, budget)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", in.Path, err)
		}
	}
	return nil
}

func (in Input) write(work *os.Root, content io.Reader, budget *archive.Budget) error {
	name, err := inWork(in.Path)
	if err != nil {
		return err
	}
	if in.Archive {
		return archive.Unpack(work, name, content, budget)
	}
	if in.Zip {
		return unpackZip(work, name, content, budget)
	}
	if err := work.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	f, err := work.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	n, err := io.Copy(f, io.LimitReader(content, budget.Bytes+1))
	budget.Bytes -= n
	budget.Files--
	if budget.Bytes < 0 || budget.Files < 0 {
		err = errors.New("the inputs come to more bytes or files than the limit")
	}
	return errors.Join(err, f.Close())
}

// unpackZip stores the zip first, because its listing is at its end.
func unpackZip(work *os.Root, dir string, content io.Reader, budget *archive.Budget) error {
	const stored = ".zip"
	f, err := work.OpenFile(stored, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := work.Remove(stored); err != nil {
		return err
	}
	size, err := io.Copy(f, io.LimitReader(content, maxInputBytes))
	if err != nil {
		return err
	}
	return archive.UnpackZip(work, dir, f, size, budget)
}

// inWork turns a path in the scratch folder into one in its work folder.
func inWork(name string) (string, error) {
	rest, ok := strings.CutPrefix(path.Clean(name)+"/", "work/")
	if !ok {
		return "", fmt.Errorf("%q is not under work/", name)
	}
	return path.Clean(rest), nil
}

// isMachineFault reports whether err is the runner's failure, which must not be blamed on the inputs.
func isMachineFault(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EMFILE)
}

// describe leaves out the scratch folder's path, which differs from job to job.
func describe(err error, scratch string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(err.Error(), scratch, "."), "?")
}
