package filewatch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// ErrBeingWritten means that a program has the file open for writing.
var ErrBeingWritten = errors.New("is still open for writing, so it may be incomplete: let the program that writes it finish")

func beingWritten(name string) error { return fmt.Errorf("%s %w", name, ErrBeingWritten) }

// A writerState says whether a file was open for writing when it was read.
type writerState int

const (
	// writerUnknown means that none was found, but that not every process could be seen.
	writerUnknown writerState = iota
	writerFound
	noWriter
)

// readPatiently gives a writer half a second, which is enough for an editor that is saving.
func readPatiently(name string) ([]byte, writerState, error) {
	deadline := time.Now().Add(500 * time.Millisecond)
	for {
		data, writer, err := read(name)
		if writer != writerFound || time.Now().After(deadline) {
			return data, writer, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func read(name string) ([]byte, writerState, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, noWriter, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		data, err := io.ReadAll(file) // A pipe ends only when its writer has closed it.
		return data, noWriter, err
	}

	writer, release := excludeWriters(file)
	data, err := io.ReadAll(file)
	release()
	if err != nil || writer != writerUnknown {
		return data, writer, err
	}
	return lookForWriter(name, info, data)
}

// quietTime is how long another user's file must have been left alone.
const quietTime = time.Second

// lookForWriter does what it can without a lease, for a file that has just been read.
func lookForWriter(name string, info fs.FileInfo, data []byte) ([]byte, writerState, error) {
	if hasVisibleWriter(name) {
		return data, writerFound, nil
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		// Its owner's processes are hidden, so only their next write can show them.
		time.Sleep(min(time.Until(info.ModTime().Add(quietTime)), quietTime))
	}
	// This also notices a writer that finished between the read and the search.
	again, err := os.ReadFile(name)
	if err == nil && !bytes.Equal(data, again) {
		return again, writerFound, nil
	}
	return again, writerUnknown, err
}
