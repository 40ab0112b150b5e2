package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
)

// Unpack writes the files that Walk would visit into dir, below root. The last
// of equal paths wins. Whatever the umask, all of it is readable by every user,
// since the package runs under another uid; of a file's mode only the exec bit is kept.
func Unpack(root *os.Root, dir string, tgz io.Reader, b *Budget) error {
	w, err := newWriter(root, dir)
	if err != nil {
		return err
	}
	hasNpmignore := map[string]bool{} // by folder
	return walk(tgz, b, func(name string, header *tar.Header, content io.Reader) error {
		// npm unpacks a .gitignore as .npmignore, unless it has met one. A script could count on that.
		switch folder, base := path.Split(name); {
		case base == ".npmignore":
			hasNpmignore[folder] = true
		case base == ".gitignore" && hasNpmignore[folder]:
			return nil
		case base == ".gitignore":
			name = folder + ".npmignore"
		}
		return w.unpack(name, fs.FileMode(header.Mode), content)
	})
}

type writer struct {
	root   *os.Root
	dir    string
	made   map[string]bool
	buffer []byte
}

func newWriter(root *os.Root, dir string) (writer, error) {
	w := writer{root: root, dir: dir, made: map[string]bool{".": true, "/": true}, buffer: make([]byte, 64<<10)}
	if err := w.makeFolder(path.Clean(dir)); err != nil {
		return w, fmt.Errorf("cannot make the package's folder: %w", withoutPath(err))
	}
	return w, nil
}

func (w writer) unpack(name string, archived fs.FileMode, content io.Reader) error {
	mode := fs.FileMode(0o644)
	if archived&0o111 != 0 {
		mode = 0o755
	}
	if err := w.writeFile(path.Join(w.dir, name), mode, content); err != nil {
		return fmt.Errorf("cannot unpack %.100q: %w", name, withoutPath(err))
	}
	return nil
}

func (w writer) makeFolder(dir string) error {
	if w.made[dir] {
		return nil
	}
	if err := w.makeFolder(path.Dir(dir)); err != nil {
		return err
	}
	w.made[dir] = true
	switch err := w.root.Mkdir(dir, 0o755); {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return w.root.Chmod(dir, 0o755)
}

func (w writer) writeFile(name string, mode fs.FileMode, content io.Reader) error {
	if err := w.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	file, err := w.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	// Hiding the file's ReadFrom lets all files share one buffer.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, w.buffer)
	return errors.Join(err, file.Chmod(mode), file.Close())
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
