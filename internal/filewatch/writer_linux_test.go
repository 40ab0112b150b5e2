package filewatch

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// startWriting writes half of a file, and leaves it open.
func startWriting(t *testing.T, name string) *os.File {
	t.Helper()
	file, err := os.Create(name)
	must(t, err)
	_, err = file.WriteString("half")
	must(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func TestAnOpenFileIsNotLoaded(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		load := func(files Snapshot) ([]byte, error) { return files.ReadFile("f") }
		writer, initial := startWriting(t, "f"), Snapshot{}
		if data, err := load(initial); !errors.Is(err, ErrBeingWritten) {
			t.Errorf("at the start: %q, %v", data, err)
		}
		must(t, writer.Close(), os.WriteFile("f", []byte("old"), 0o600))
		_, err := load(initial)
		must(t, err)

		changes := make(chan string, 100)
		go func() {
			for data, err := range Changes(t.Context(), time.Second, initial, load) {
				if errors.Is(err, ErrBeingWritten) {
					data = []byte("open")
				}
				changes <- string(data)
			}
		}()
		expect := func(want ...string) {
			t.Helper()
			time.Sleep(time.Minute)
			var got []string
			for len(changes) > 0 {
				got = append(got, <-changes)
			}
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		writer = startWriting(t, "f")
		expect("open")
		_, err = writer.WriteString(" and half")
		must(t, err)
		expect()
		must(t, writer.Close())
		expect("half and half")
	})
}

// The rest serve a user who may not take a lease.

func TestWritersAreFoundAmongTheProcesses(t *testing.T) {
	t.Chdir(t.TempDir())
	writer := startWriting(t, "f")
	reader, err := os.Open("f")
	must(t, err, os.Symlink("f", "link"))
	defer reader.Close()
	if !hasVisibleWriter("link") {
		t.Error("the writer was missed")
	}
	must(t, writer.Close())
	if hasVisibleWriter("link") {
		t.Error("a reader was taken for a writer")
	}
}

func TestAHiddenWriterIsFoundByItsNextWrite(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		must(t, os.WriteFile("f", []byte("half"), 0o600), os.Chtimes("f", time.Now(), time.Now()))
		info, err := os.Stat("f")
		must(t, err)
		info.Sys().(*syscall.Stat_t).Uid++
		time.AfterFunc(quietTime/2, func() { _ = os.WriteFile("f", []byte("half and more"), 0o600) })
		if _, writer, err := lookForWriter("f", info, []byte("half")); writer != writerFound {
			t.Errorf("the writer was missed: %v", err)
		}
	})
}

func TestWritersAreFoundByTheirEvents(t *testing.T) {
	for name, write := range map[string]func(*testing.T) *os.File{
		"in place": func(t *testing.T) *os.File { return startWriting(t, "f") },
		"created anew": func(t *testing.T) *os.File {
			must(t, os.Remove("f"))
			return startWriting(t, "f")
		},
		"renamed too early": func(t *testing.T) *os.File {
			writer := startWriting(t, "new")
			must(t, os.Rename("new", "f"))
			return writer
		},
		"through another folder": func(t *testing.T) *os.File {
			must(t, os.Mkdir("host", 0o700), os.Link("f", "host/f"))
			return startWriting(t, "host/f")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, os.WriteFile("f", nil, 0o600))
			files, events := Snapshot{"f": {writer: writerUnknown}}, newWriteEvents()
			defer events.close()
			events.follow(slices.Values([]string{"f"}))
			writer := write(t)
			if err := files.checkWriters(events); !errors.Is(err, ErrBeingWritten) {
				t.Errorf("while it is open: %v", err)
			}
			must(t, writer.Close(), files.checkWriters(events))

			startWriting(t, "f") // A writer that never ends does not hold back a file that replaces its own.
			must(t, os.WriteFile("whole", nil, 0o600), os.Rename("whole", "f"), files.checkWriters(events))
		})
	}
}
