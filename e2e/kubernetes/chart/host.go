//go:build kubernetes

package chart

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"mcpgate/notary/record"
)

var portsTried atomic.Int32

// FreeAddress returns a port of loopback for a program that cannot pick its
// own. It is below those that the kernel hands out, so none takes it meanwhile.
func FreeAddress(t testing.TB) string {
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", 12000+(os.Getpid()*200+int(portsTried.Add(1)))%20000)
		if l, err := net.Listen("tcp", address); err == nil {
			l.Close()
			return address
		}
	}
	t.Fatal("no port is free")
	return ""
}

// sharedFolder is open to other users and has a path short enough for a socket, unlike t.TempDir.
func sharedFolder(t testing.TB) string {
	dir, err := os.MkdirTemp("", "pod")
	if err = errors.Join(err, os.Chmod(dir, 0o755)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// Keys returns the contents of the notary's Secret.
func Keys(t testing.TB, ring *record.Ring) map[string]string {
	file := filepath.Join(t.TempDir(), "keys.json")
	createErr := record.KeyFile(file).Create(ring)
	text, err := os.ReadFile(file)
	if err = errors.Join(createErr, err); err != nil {
		t.Fatal(err)
	}
	return map[string]string{"keys.json": string(text)}
}
