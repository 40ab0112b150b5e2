package session

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"mcpgate/gate/relay/session/supervisor"
)

// start runs the command on the given standard streams.
func (c Command) start(stdin, stdout, stderr *os.File) (pid int, wait func() (status string), err error) {
	if len(c.Args) == 0 {
		return 0, nil, errors.New("the command is empty")
	}
	if c.BeforeStart != nil {
		if err := c.BeforeStart(); err != nil {
			return 0, nil, err
		}
	}
	if c.Dir != "" {
		if _, err := os.Stat(c.Dir); err != nil { // Start would blame the program
			return 0, nil, fmt.Errorf("the command's dir cannot be used: %w", err)
		}
	}
	program, found := c.Program()
	if !found {
		return 0, nil, fmt.Errorf("the program %q was not found on PATH; install it, or give its full path", c.Args[0])
	}
	pid, wait, err = supervisor.Start(&exec.Cmd{
		Path: program, Args: c.Args, Env: c.environment(), Dir: c.Dir,
		Stdin: stdin, Stdout: stdout, Stderr: stderr,
	})
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil, fmt.Errorf("the program %q, or the interpreter on its first line, was not found", c.Args[0])
	}
	if err != nil {
		return 0, nil, fmt.Errorf("the program cannot be started: %w", err)
	}
	return pid, wait, nil
}

// Program searches the PATH that the process will have.
func (c Command) Program() (path string, found bool) {
	if strings.Contains(c.Args[0], "/") {
		return c.Args[0], true
	}
	folders, set := c.Env["PATH"]
	if !set {
		folders = os.Getenv("PATH")
	}
	for _, folder := range filepath.SplitList(folders) {
		if !filepath.IsAbs(folder) {
			continue // as in os/exec: a file in the current folder must not pose as a program
		}
		if path, err := exec.LookPath(filepath.Join(folder, c.Args[0])); err == nil {
			return path, true
		}
	}
	return "", false
}

func (c Command) environment() []string {
	env := []string{} // nil would inherit everything
	for _, name := range []string{"PATH", "HOME"} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range c.Env {
		env = append(env, name+"="+value) // os/exec keeps the last of a name
	}
	return env
}
