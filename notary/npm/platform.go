package npm

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// platform is a machine, in Node's words.
type platform struct{ os, cpu, libc string }

var thisPlatform = sync.OnceValue(func() platform {
	nodeNames := map[string]string{"windows": "win32", "amd64": "x64", "386": "ia32", "ppc64le": "ppc64"}
	p := platform{os: cmp.Or(nodeNames[runtime.GOOS], runtime.GOOS), cpu: cmp.Or(nodeNames[runtime.GOARCH], runtime.GOARCH)}
	if p.os == "linux" {
		p.libc = "musl"
		if loaders, _ := filepath.Glob("/lib*/ld-linux*"); len(loaders) > 0 {
			p.libc = "glibc"
		}
	}
	return p
})

func (p platform) supports(m Manifest) bool {
	return permits(m.OS, p.os) && permits(m.CPU, p.cpu) && permits(m.Libc, p.libc)
}

// permits reads a list such as ["linux", "darwin"] or ["!win32"].
func permits(list []string, value string) bool {
	if slices.Contains(list, "!"+value) {
		return false
	}
	namesSome := slices.ContainsFunc(list, func(entry string) bool { return !strings.HasPrefix(entry, "!") })
	return !namesSome || slices.Contains(list, value) || slices.Equal(list, []string{"any"})
}
