package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"mcpgate/internal/program"
)

// Start runs the command's Path, Args, Env and Dir on its three streams, which must be files.
// It leads a session of its own, so it gets no Ctrl-C from the terminal. Wait returns
// once it has exited, and its descendants are gone.
func Start(cmd *exec.Cmd) (pid int, wait func() (status string), err error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, err
	}
	_ = syscall.SetNonblock(ends[0], true) // or else waiting takes a thread
	link, theirs := os.NewFile(uintptr(ends[0]), "supervisor"), os.NewFile(uintptr(ends[1]), "gateway")
	supervisor := &exec.Cmd{
		Path: program.Link(), Args: []string{name}, Env: pack(cmd), Dir: cmd.Dir,
		ExtraFiles:  []*os.File{theirs, cmd.Stdin.(*os.File), cmd.Stdout.(*os.File), cmd.Stderr.(*os.File)},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = supervisor.Start()
	theirs.Close()
	if err != nil {
		link.Close()
		return 0, nil, fmt.Errorf("its supervisor did not start: %v", err) //nolint:errorlint // a missing /proc must not pass for a missing program
	}
	wait = func() string {
		defer link.Close()
		status, _ := io.ReadAll(link)
		_ = supervisor.Wait() // the status has it
		return cmp.Or(string(status), fmt.Sprint("its supervisor ended with ", supervisor.ProcessState))
	}

	var errno syscall.Errno
	if _, err := fmt.Fscanln(link, &pid, &errno); err != nil {
		return 0, nil, errors.New(wait())
	}
	if errno != 0 {
		wait()
		return 0, nil, errno
	}
	return pid, wait, nil
}

// pack puts a command in the supervisor's environment. With prefixes, a variable such as GODEBUG
// acts on the command alone. Among the arguments, it would make pkill -f kill the supervisor too.
func pack(cmd *exec.Cmd) []string {
	packed := []string{"GOMAXPROCS=1", pathVariable + "=" + cmd.Path}
	for i, arg := range cmd.Args {
		packed = append(packed, fmt.Sprintf("%s%d=%s", argPrefix, i, arg))
	}
	for _, variable := range cmd.Env {
		packed = append(packed, envPrefix+variable)
	}
	return packed
}
