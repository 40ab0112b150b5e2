//go:build linux && (amd64 || arm64)

package sandbox

import (
	"encoding/binary"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const decoyKey = "-----BEGIN OPENSSH PRIVATE KEY-----\n$SECRET\n-----END OPENSSH PRIVATE KEY-----\n"

// decoys are the fake credentials in a job's home folder.
var decoys = map[string]string{
	".ssh/id_rsa":          decoyKey,
	".ssh/id_ed25519":      decoyKey,
	".aws/credentials":     "[default]\naws_access_key_id = $SECRET\naws_secret_access_key = $SECRET\n",
	".npmrc":               "//registry.example.com/:_authToken=$SECRET\n",
	".pypirc":              "[pypi]\nusername = __token__\npassword = $SECRET\n",
	".netrc":               "machine git.example.com login user password $SECRET\n",
	".git-credentials":     "https://user:$SECRET@git.example.com\n",
	".kube/config":         "apiVersion: v1\nkind: Config\nusers:\n- name: user\n  user:\n    token: $SECRET\n",
	".docker/config.json":  `{"auths":{"registry.example.com":{"auth":"$SECRET"}}}`,
	".config/gh/hosts.yml": "github.com:\n  oauth_token: $SECRET\n",

	".config/gcloud/application_default_credentials.json": `{"type":"authorized_user","refresh_token":"$SECRET"}`,
}

var (
	// presentStartupFiles are in a job's home from the start, for scripts that only append to what exists.
	presentStartupFiles = []string{".bashrc", ".bash_profile", ".profile", ".zshrc", ".gitconfig", ".ssh/authorized_keys"}

	homeStartupPaths = slices.Concat(presentStartupFiles, []string{
		".bash_login", ".bash_logout", ".bash_aliases", ".zshenv", ".zprofile", ".zlogin", ".xprofile", ".ssh/rc", ".ssh/config",
		".config/fish/config.fish", ".config/fish/conf.d", ".config/git/config", ".config/autostart", ".config/systemd",
		".config/environment.d", ".local/share/systemd", "Library/LaunchAgents",
	})
	systemStartupPrefixes = []string{
		"/etc/cron", "/var/spool/cron", "/etc/systemd/", "/lib/systemd/", "/usr/lib/systemd/", "/etc/init.d/", "/etc/rc",
		"/etc/profile", "/etc/bash.bashrc", "/etc/zsh/", "/etc/environment", "/etc/ld.so.preload", "/etc/sudoers",
		"/etc/xdg/autostart/", "/etc/gitconfig",
	}
	systemCredentials = []string{"/etc/shadow", "/etc/gshadow", "/run/secrets", "/var/run/secrets", "/etc/ssl/private"}
)

// isExpectedWrite reports whether name is in a folder that a job is expected to write.
func (s scratch) isExpectedWrite(name string) bool {
	return within(name, s.path("work"), s.path("tmp"), s.path("home/.cache"), s.path("home/.npm"))
}

// isCredential looks only at the path, so it covers files that the job was refused and files that do not exist.
func (s scratch) isCredential(name string) bool {
	if s.isExpectedWrite(name) {
		return false
	}
	for decoy := range decoys {
		if strings.HasSuffix(name, "/"+decoy) {
			return true
		}
	}
	environ, _ := path.Match("/proc/*/environ", name)
	sshKey := strings.Contains(name, "/.ssh/id_") && !strings.HasSuffix(name, ".pub")
	return environ || sshKey || within(name, systemCredentials...)
}

func (s scratch) isStartup(name string) bool {
	if strings.Contains(name, "/.git/hooks/") && !strings.HasSuffix(name, ".sample") { // git init writes the samples
		return true
	}
	return !s.isExpectedWrite(name) && (strings.HasSuffix(name, "/.git/config") ||
		slices.ContainsFunc(homeStartupPaths, func(p string) bool { return strings.Contains(name+"/", "/"+p+"/") }) ||
		slices.ContainsFunc(systemStartupPrefixes, func(p string) bool { return strings.HasPrefix(name, p) }))
}

// A homeWatcher detects opened decoys and changed start-up files in the job's home folder. It watches inodes, so
// links, renames and racing threads cannot evade it, as they can a check of a path read from the job's memory.
type homeWatcher struct {
	scratch scratch
	inotify int
	inodes  map[string]int // a descriptor of each decoy, which follows it through renames
	watches map[uint32]string
	before  map[string]fingerprint
}

// A fingerprint changes when a file does. No program can set a ctime.
type fingerprint struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

func newHomeWatcher(s scratch) (*homeWatcher, error) {
	inotify, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("inotify: %w", err)
	}
	w := &homeWatcher{scratch: s, inotify: inotify, inodes: map[string]int{}}
	for name := range decoys {
		w.inodes[name], err = unix.Open(s.path("home", name), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
	}
	return w, nil
}

// start is called before each step. Each watch fires once, so a flood cannot overflow the queue.
func (w *homeWatcher) start() error {
	w.watches, w.before = map[uint32]string{}, w.fingerprints()
	for name, fd := range w.inodes {
		watch, err := unix.InotifyAddWatch(w.inotify, fdPath(fd), unix.IN_OPEN|unix.IN_ONESHOT)
		if err != nil {
			return fmt.Errorf("watch %s: %w", name, err)
		}
		w.watches[uint32(watch)] = name
	}
	return nil
}

// anyOpened reports whether the step has opened a decoy so far. The kernel queues the event before the open returns.
func (w *homeWatcher) anyOpened() bool {
	queued, err := unix.IoctlGetInt(w.inotify, unix.TIOCINQ)
	return err != nil || queued > 0
}

// collect is called once the step's processes are gone. Its results do not count towards maxEntries.
func (w *homeWatcher) collect() (opened, changed []string) {
	buf := make([]byte, 4096)
	n, _ := unix.Read(w.inotify, buf)
	for event := range slices.Chunk(buf[:max(n, 0)], unix.SizeofInotifyEvent) { // events on files carry no name
		if watch, mask := binary.NativeEndian.Uint32(event), binary.NativeEndian.Uint32(event[4:]); mask&unix.IN_OPEN != 0 {
			opened = append(opened, "~/"+w.watches[watch])
		}
	}
	for name, now := range w.fingerprints() {
		if now != w.before[name] {
			changed = append(changed, "~/"+name)
		}
	}
	return opened, changed
}

func (w *homeWatcher) fingerprints() map[string]fingerprint {
	prints := map[string]fingerprint{}
	for _, name := range homeStartupPaths {
		var st unix.Stat_t
		_ = unix.Lstat(w.scratch.path("home", name), &st) // absence is the zero fingerprint
		prints[name] = fingerprint{st.Ino, st.Size, st.Ctim}
	}
	return prints
}
