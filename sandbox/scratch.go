//go:build linux && (amd64 || arm64)

package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// scratch is the path of a job's folder. The job can write work, home and tmp in it, and read bin and etc.
type scratch string

func (s scratch) path(parts ...string) string { return string(s) + "/" + filepath.Join(parts...) }

func (s scratch) writable() []string { return []string{s.path("work"), s.path("home"), s.path("tmp")} }

// endOfPath is the last folder of every PATH. It does not exist, so a search that gets there has found nothing.
func (s scratch) endOfPath() string { return s.path("sbin") }

// etcFiles are served from the scratch folder's etc in place of the machine's own files. They give the job's user a
// name and a home, and direct every lookup to a resolver address at which the supervisor reads the query.
var etcFiles = map[string]string{
	"/etc/passwd":        "root:x:0:0:root:/root:/bin/sh\nuser:x:$UID:$GID:user:$HOME:/bin/sh\n",
	"/etc/group":         "root:x:0:\nuser:x:$GID:\n",
	"/etc/hosts":         "127.0.0.1 localhost\n",
	"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	"/etc/resolv.conf":   "nameserver 127.0.0.1\nsearch .\noptions attempts:1 timeout:1\n",
}

func (s scratch) populate(uid, gid int, programs map[string]string) error {
	var errs []error
	for _, dir := range []string{"work", "home", "tmp", "bin"} {
		errs = append(errs, os.Mkdir(s.path(dir), 0o700))
	}
	values := strings.NewReplacer("$UID", fmt.Sprint(uid), "$GID", fmt.Sprint(gid), "$HOME", s.path("home"))
	for name, text := range etcFiles {
		errs = append(errs, put(s.path(name), values.Replace(text)))
	}
	for name, program := range programs {
		errs = append(errs, install(program, s.path("bin", name)))
	}
	return errors.Join(errs...)
}

func (s scratch) plantDecoys() error {
	var errs []error
	secret := rand.Text()
	for name, text := range decoys {
		errs = append(errs, put(s.path("home", name), strings.ReplaceAll(text, "$SECRET", secret)))
	}
	for _, name := range presentStartupFiles {
		errs = append(errs, put(s.path("home", name), "\n"))
	}
	return errors.Join(errs...)
}

func put(name, text string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600))
}

// environment builds a step's variables. None are inherited.
func (s scratch) environment(extra []string) map[string]string {
	path := s.path("bin") + ":/usr/local/bin:/usr/bin:/bin"
	env := map[string]string{
		"PATH": path, "HOME": s.path("home"), "TMPDIR": s.path("tmp"), "USER": "user", "LANG": "C.UTF-8",
		"PYTHONDONTWRITEBYTECODE": "1",
		// Node will not start if it is refused OpenSSL's settings, and each build keeps them somewhere else.
		"OPENSSL_CONF": os.DevNull,
		// Opening ~/.npmrc counts as reading a credential, so nothing harmless must need to. npm gets another
		// settings file, and libraries such as global-dirs get the prefix that they would look up, as under npm.
		"npm_config_userconfig": s.path("etc", "npmrc"), "npm_config_prefix": s.path("home", ".local"),
		// Python's requests would otherwise open ~/.netrc before each request.
		"NETRC": s.path("etc", "netrc"),
		// These keep npm from checking for updates, and from waiting to retry a refused request.
		"npm_config_update_notifier": "false", "npm_config_fetch_retries": "0",
	}
	values := strings.NewReplacer("$$", "$", "$SCRATCH", string(s), "$PATH", path,
		"$NODE_GYP", s.findProgram("node-gyp", path), "$NODE", s.findProgram("node", path), "$NPM", s.findProgram("npm", path))
	for _, pair := range extra {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = values.Replace(value)
	}
	env["PATH"] += ":" + s.endOfPath()
	return env
}

// findProgram returns a program's real path or, if it is not installed, a path whose use is reported as a missing program.
func (s scratch) findProgram(name, path string) string {
	for _, dir := range filepath.SplitList(path) {
		if program, err := realPath(filepath.Join(dir, name)); err == nil {
			return program
		}
	}
	return filepath.Join(s.endOfPath(), name)
}

// show rewrites a path so that it is the same in every job.
func (s scratch) show(name string) string {
	if home := s.path("home"); within(name, home) {
		return "~" + name[len(home):]
	}
	if within(name, string(s)) {
		return "." + name[len(s):]
	}
	return name
}

// remove empties the folder first, since the monitor may lack write access to its parent.
func (s scratch) remove() error {
	entries, _ := os.ReadDir(string(s))
	for _, entry := range entries {
		if name := s.path(entry.Name()); os.RemoveAll(name) != nil {
			unlock(name)
			_ = os.RemoveAll(name) // a failure shows below
		}
	}
	return os.RemoveAll(string(s))
}

// within reports whether name is one of the clean paths given, or is under one.
func within(name string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		return strings.HasPrefix(name, dir) && (len(name) == len(dir) || name[len(dir)] == '/')
	})
}
