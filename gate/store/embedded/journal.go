package embedded

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	headerPrefix = "mcpgate embedded store "
	header       = headerPrefix + "1\n"
)

// A command is a Redis command: its name, and then its arguments.
type command []string

// A journal is a file of the commands that rebuild a database. After the header,
// each line is one commit: a CRC-32, a space, and the commands as JSON arrays of
// base64 strings. A line is synced before the next is begun, so a crash can tear
// only the last.
type journal struct {
	path string
	file *os.File
	size int64 // where the last whole line ends
	// torn is set while the file may hold part of a line after size.
	torn bool
}

// openJournal passes each stored command to apply. It creates a journal that does not exist.
func openJournal(path string, apply func(command)) (*journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		j, err := draftJournal(path, nil)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(os.Rename(j.file.Name(), path), syncDir(filepath.Dir(path))); err != nil {
			j.file.Close()
			return nil, err
		}
		return j, nil
	}
	if err != nil {
		return nil, err
	}
	j := &journal{path: path, file: file}
	if err := j.replay(apply); err != nil {
		file.Close()
		return nil, err
	}
	return j, nil
}

func (j *journal) replay(apply func(command)) error {
	lines := bufio.NewReader(j.file)
	for number := 1; ; number++ {
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if number == 1 {
			err = j.checkHeader(string(line))
		} else if commands, ok := decode(line); ok {
			for _, c := range commands {
				apply(c)
			}
		} else if _, next := lines.Peek(1); errors.Is(next, io.EOF) && isTorn(line) {
			j.torn = len(line) > 0 // It was never acknowledged, so nothing depends on it.
			return nil
		} else {
			err = j.damaged(number)
		}
		if err != nil {
			return err
		}
		j.size += int64(len(line))
	}
}

// isTorn reports whether a write was cut short: by a kill, which leaves it with no
// end, or by a power failure, which can also leave blocks of zeros in it.
func isTorn(line []byte) bool {
	return !bytes.HasSuffix(line, []byte("\n")) || bytes.IndexByte(line, 0) >= 0
}

func (j *journal) checkHeader(line string) error {
	switch version, ok := strings.CutPrefix(line, headerPrefix); {
	case line == header:
		return nil
	case ok && strings.HasSuffix(version, "\n"):
		return fmt.Errorf("%s has format %.20q, from a newer mcpgate: run that release", j.path, strings.TrimSpace(version))
	}
	return j.damaged(1)
}

func (j *journal) damaged(line int) error {
	return fmt.Errorf("%s is damaged at line %d: restore it, or delete it and accept that a retry of an earlier write will run again", j.path, line)
}

// commit stores all of the commands or none. After an error it can be tried again.
func (j *journal) commit(commands []command) error {
	if j.torn {
		if err := j.file.Truncate(j.size); err != nil {
			return err
		}
	}
	j.torn = true
	n, err := j.file.WriteAt(encode(commands), j.size)
	if err != nil {
		return err
	}
	if err := j.file.Sync(); err != nil {
		return err
	}
	j.size, j.torn = j.size+int64(n), false
	return nil
}

// draftJournal writes a journal beside path, to be renamed to it.
func draftJournal(path string, commands []command) (*journal, error) {
	file, err := os.OpenFile(path+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	j := &journal{path: path, file: file, size: int64(len(header))}
	w := bufio.NewWriter(file) // Flush reports any error of a write.
	_, _ = w.WriteString(header)
	for chunk := range slices.Chunk(commands, 100) {
		n, _ := w.Write(encode(chunk))
		j.size += int64(n)
	}
	if err := errors.Join(w.Flush(), file.Sync()); err != nil {
		j.discard()
		return nil, err
	}
	return j, nil
}

func (j *journal) discard() {
	j.file.Close()
	os.Remove(j.file.Name())
}

// replaceWith makes draft the journal, after adding to it what was committed from offset on.
func (j *journal) replaceWith(draft *journal, offset int64) error {
	n, err := io.Copy(draft.file, io.NewSectionReader(j.file, offset, j.size-offset))
	if err = errors.Join(err, draft.file.Sync()); err == nil {
		err = os.Rename(draft.file.Name(), j.path)
	}
	if err != nil {
		draft.discard()
		return err
	}
	j.file.Close()
	j.file, j.size, j.torn = draft.file, draft.size+n, false
	return syncDir(filepath.Dir(j.path))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func encode(commands []command) []byte {
	binary := make([][][]byte, len(commands)) // JSON would mangle a string that is not UTF-8.
	for i, c := range commands {
		for _, word := range c {
			binary[i] = append(binary[i], []byte(word))
		}
	}
	text, _ := json.Marshal(binary)
	return fmt.Appendf(nil, "%s %s\n", checksum(text), text)
}

func decode(line []byte) (commands []command, ok bool) {
	line, whole := bytes.CutSuffix(line, []byte("\n"))
	sum, text, _ := bytes.Cut(line, []byte(" "))
	var binary [][][]byte
	if !whole || string(sum) != checksum(text) || json.Unmarshal(text, &binary) != nil {
		return nil, false
	}
	commands = make([]command, len(binary))
	for i, words := range binary {
		for _, word := range words {
			commands[i] = append(commands[i], string(word))
		}
	}
	return commands, true
}

func checksum(text []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(text)) }
