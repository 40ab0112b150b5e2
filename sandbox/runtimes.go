//go:build linux && (amd64 || arm64)

package sandbox

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// interpreter describes a language runtime that jobs may use.
type interpreter struct {
	name string
	// identifyArgs make it print its version and its real binary, which a version manager's shim would hide.
	identifyArgs []string
	// libraries are globs for what it needs under its install prefix. The prefix itself may be a home folder, so
	// it is never made readable.
	libraries []string
	// tools are the programs that come with it, with their paths under the prefix.
	tools map[string]string
	// portable is set if a copy of the binary works alone.
	portable bool
}

// identifyPython follows the version with what decides which wheels fit: the ABI and the C library.
const identifyPython = `import os, sys
try: libc = os.confstr("CS_GNU_LIBC_VERSION")
except (OSError, ValueError): libc = None
print("%d.%d.%d" % sys.version_info[:3], "cp%d%d" % sys.version_info[:2] + sys.abiflags, libc or "musl")
print(sys.executable)`

var (
	node = interpreter{
		name:         "node",
		identifyArgs: []string{"-p", `process.versions.node + "\n" + process.execPath`},
		libraries:    []string{"lib/*.so*", "lib/node_modules/npm", "include/node"},
		tools: map[string]string{
			"npm":      "lib/node_modules/npm/bin/npm-cli.js",
			"npx":      "lib/node_modules/npm/bin/npx-cli.js",
			"node-gyp": "lib/node_modules/npm/node_modules/node-gyp/bin/node-gyp.js",
		},
		portable: true,
	}
	python = interpreter{
		name:         "python3",
		identifyArgs: []string{"-ISc", identifyPython},
		libraries:    []string{"lib/*.so*", "lib/python3*"},
	}
)

// addRuntime makes the first such interpreter on PATH that the jobs' users can run available to them, and returns
// its version. If there is none, it falls back on a portable one, which [install] copies for each job.
func (m *Machine) addRuntime(in interpreter) string {
	var fallback string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		version, binary := in.identify(filepath.Join(dir, in.name))
		switch {
		case binary == "":
		case reachable(binary):
			m.programs[in.name] = binary
			m.allow(binary)
			m.addPrefix(in, filepath.Dir(filepath.Dir(binary)))
			return version
		case in.portable && fallback == "":
			m.programs[in.name], fallback = binary, version
		}
	}
	return fallback
}

func (m *Machine) addPrefix(in interpreter, prefix string) {
	for _, pattern := range in.libraries {
		found, _ := filepath.Glob(filepath.Join(prefix, pattern))
		m.allow(found...)
	}
	for name, relative := range in.tools {
		if tool, err := realPath(filepath.Join(prefix, relative)); err == nil && reachable(tool) {
			m.programs[name] = tool
		}
	}
}

func (in interpreter) identify(program string) (version, binary string) {
	if !filepath.IsAbs(program) {
		return "", ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, program, in.identifyArgs...).Output()
	version, binary, ok := strings.Cut(strings.TrimSpace(string(out)), "\n")
	if err != nil || !ok {
		return "", ""
	}
	binary, _ = realPath(binary)
	return version, binary
}

// install puts a program in a job's bin folder: a symlink, or a private copy if the job's user could not follow one.
func install(program, name string) error {
	if reachable(program) {
		return os.Symlink(program, name)
	}
	src, err := os.Open(program)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	if _, err := io.Copy(dst, src); err != nil {
		dst.Close()
		return err
	}
	return dst.Close()
}
