package filewatch_test

import (
	"errors"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/internal/filewatch"
)

func TestChanges(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		must := func(errs ...error) {
			t.Helper()
			if err := errors.Join(errs...); err != nil {
				t.Fatal(err)
			}
		}
		write := func(name, text string) error { return os.WriteFile(name, []byte(text), 0o600) }
		load := func(files filewatch.Snapshot) ([]byte, error) { return files.ReadFile("link") }

		must(write("a", "first"), os.Symlink("a", "link"))
		initial := filewatch.Snapshot{}
		_, err := load(initial)
		must(err)
		changes := make(chan string, 10)
		go func() {
			for data, err := range filewatch.Changes(t.Context(), time.Second, initial, load) {
				if err != nil {
					data = []byte("error")
				}
				changes <- string(data)
			}
		}()
		expect := func(what string, want ...string) {
			t.Helper()
			time.Sleep(10 * time.Second)
			var got []string
			for len(changes) > 0 {
				got = append(got, <-changes)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s: got %q, want %q", what, got, want)
			}
		}
		time.Sleep(time.Second / 2) // Makes every change fall between two polls.

		must(write("a", "first"))
		expect("saved unchanged")
		must(write("a", "sec"))
		time.Sleep(time.Second)
		must(write("a", "second"))
		expect("written slowly", "second")
		must(write("b", "third"), os.Remove("link"), os.Symlink("b", "link"))
		expect("relinked", "third")
		must(os.Remove("b"))
		expect("removed", "error")
		must(write("b", "third"))
		expect("restored", "third")
	})
}
