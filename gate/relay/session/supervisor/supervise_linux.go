package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"mcpgate/internal/program"
)

const (
	name                               = "mcp-supervisor"
	pathVariable, argPrefix, envPrefix = "path", "arg:", "env:"

	// linkFD is a socket whose other end only the gateway holds. The supervisor writes a line
	// with the command's pid and the errno of its start, and in the end its status.
	linkFD                      = 3
	stdinFD, stdoutFD, stderrFD = 4, 5, 6
)

func init() {
	if len(os.Args) == 1 && os.Args[0] == name {
		program.CloseInherited(stderrFD + 1)
		supervise(os.NewFile(linkFD, "gateway"))
		syscall.Exit(0) // os.Exit would sleep for a second under the race detector
	}
}

func supervise(link *os.File) {
	exits, stop := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		_, _ = link.Read(make([]byte, 1)) // returns when the gateway has ended, even by SIGKILL
		stop <- syscall.SIGHUP
	}()

	pid, err := startCommand()
	errno, _ := errors.AsType[syscall.Errno](err)
	fmt.Fprintln(link, pid, int(errno))
	if err == nil {
		status := await(pid, exits, stop)
		killDescendants()
		fmt.Fprint(link, status)
	}
}

func startCommand() (pid int, err error) {
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0)    // or else ps shows "exe"
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // without it, the gateway still kills the process group
	var args, env []string
	for _, packed := range os.Environ() {
		if variable, ok := strings.CutPrefix(packed, envPrefix); ok {
			env = append(env, variable)
		} else if key, arg, _ := strings.Cut(packed, "="); strings.HasPrefix(key, argPrefix) {
			args = append(args, arg)
		}
	}
	syscall.CloseOnExec(linkFD)
	for fd := stdinFD; fd <= stderrFD; fd++ {
		syscall.CloseOnExec(fd)
		defer syscall.Close(fd) // the gateway must see the command close a stream
	}
	return syscall.ForkExec(os.Getenv(pathVariable), args, &syscall.ProcAttr{
		Env: env, Files: []uintptr{stdinFD, stdoutFD, stderrFD},
		Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
	})
}

// await reaps orphans until the command has exited, and returns its status.
func await(command int, exits, stop <-chan os.Signal) string {
	for {
		var status syscall.WaitStatus
		switch pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil); {
		case pid == command && status.Signaled():
			return "signal: " + status.Signal().String()
		case pid == command:
			return "exit status " + strconv.Itoa(status.ExitStatus())
		case pid > 0:
			continue
		}
		select {
		case <-exits:
		case <-stop:
			return "its supervisor was told to stop"
		}
	}
}

// killDescendants kills one generation at a time: the children of each become the supervisor's.
// Only a child can be waited for, and its pid cannot be reused until then.
func killDescendants() {
	for found := true; found; {
		found = false
		entries, _ := os.ReadDir("/proc")
		var killed []int
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			switch reaped, err := syscall.Wait4(pid, nil, syscall.WNOHANG, nil); {
			case err != nil:
			case reaped == pid:
				found = true
			case syscall.Kill(pid, syscall.SIGKILL) == nil: // fails for one that became another user
				found, killed = true, append(killed, pid)
			}
		}
		for _, pid := range killed {
			_, _ = syscall.Wait4(pid, nil, 0, nil)
		}
	}
}
