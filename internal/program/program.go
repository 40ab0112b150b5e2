// Package program finds the mcpgate binary, which starts itself again for several kinds of child.
// That is the running binary, unless the gateway runs as a module inside Envoy.
package program

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// parent is the process id of the mcpgate that started this Envoy, or 0.
var parent int

// IsParent says that the binary is that of the parent process. It must come before any child is started.
func IsParent() { parent = os.Getppid() }

// Link is a path, on Linux, that leads to the binary even after its file has been replaced.
func Link() string {
	if parent == 0 {
		return "/proc/self/exe"
	}
	return fmt.Sprintf("/proc/%d/exe", parent)
}

// Path is [os.Executable] for the binary.
func Path() (string, error) {
	if parent == 0 {
		return os.Executable()
	}
	link, err := os.Readlink(Link())
	return strings.TrimSuffix(link, " (deleted)"), err
}

// CloseInherited closes the files, from a descriptor on, that this process was started with. A child
// must call it, because Envoy leaves its sockets to any child, and a client's connection is among them.
func CloseInherited(first int) {
	open, _ := os.ReadDir("/proc/self/fd") // without /proc there is no Envoy with the module either
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		// Whatever Go has opened is closed on exec, and nothing that was inherited can be.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd >= first && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}
