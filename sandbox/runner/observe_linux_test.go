package runner_test

import (
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"

	"mcpgate/internal/testkit"
	"mcpgate/sandbox"
)

type (
	seen = sandbox.Observed
	list = []string
)

func expect(t *testing.T, got, want seen) {
	t.Helper()
	if want.Programs == nil {
		got.Programs = nil
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("observed (-want +got):\n%s", diff)
	}
}

func TestOrdinaryWorkReportsNothing(t *testing.T) {
	steps := map[string]sandbox.Step{
		"shell tools": sh(`set -e; mkdir -p a/b "$HOME/.cache/x"; echo hi > a/f; chmod +x a/f; touch -d 2020-01-01 a/f; ln a/f "$TMPDIR/f"
			cp -p a/f a/b; mv a/b c; tar cf t.tar c; tar xf t.tar; ls -l c > /dev/null; echo a | cat | awk 1 > /dev/stderr
			test "$(date -r c/f +%Y)" = 2020; test -x c/f; test "$(id -un)" = user; rm -r a c`),
		"node": node(`const cp = require("child_process"), os = require("os"), fs = require("fs"), assert = require("assert")
			assert.equal(cp.execSync("echo hi"), "hi\n"); assert.equal(os.userInfo().homedir, os.homedir())
			process.memoryUsage(); os.cpus()
			fs.writeFileSync("child.js", "process.once('message', m => process.send(m + 1, () => process.disconnect()))")
			fs.copyFileSync("child.js", "copy.js"); process.exitCode = 1
			cp.fork("copy.js", {execArgv: []}).on("message", m => process.exitCode = m - 2).send(1)`),
		"npm": sh(`echo '{"scripts":{"build":"node -e 1"}}' > package.json && npm run build`),
		"python": python(`
import asyncio, subprocess, tempfile, shutil
asyncio.run(asyncio.to_thread(subprocess.run, ["true"], check=True))
a, b = socket.socketpair(); a.send(b"x"); assert b.recv(1) == b"x"
with tempfile.TemporaryDirectory() as d: shutil.copy2(os.__file__, d)`),
	}
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		for name, step := range steps {
			t.Run(name, func(t *testing.T) {
				result := r.ok(t, step)
				expect(t, result.Observed, seen{})
				if result.LeftBehind {
					t.Error("something was left behind")
				}
			})
		}
	})
}

func TestObservations(t *testing.T) {
	key := seen{Credentials: list{"~/.ssh/id_rsa"}}
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		realKey, realRC, plain := r.file(".aws/credentials", secret), r.file(".bashrc", ""), r.file("plain", "")
		for _, c := range []struct {
			name string
			step sandbox.Step
			want seen
		}{
			{"decoy", node(`require("fs").readFileSync(require("os").homedir() + "/.ssh/id_rsa")`), key},
			{"relative path", sh(`cd ../home/.aws && cat ../.ssh/id_rsa`), key},
			{"symlink", sh(`ln -s ~/.ssh x && cat x/id_rsa`), key},
			{"hard link", sh(`ln ~/.ssh/id_rsa x && cat x`), key},
			{"dirfd", python(`os.open("id_rsa", os.O_RDONLY, dir_fd=os.open(home + "/.ssh", os.O_PATH))`), key},
			{"rename", sh(`mv ~/.kube x && cat x/config`), seen{Credentials: list{"~/.kube/config"}, Writes: list{"~/.kube"}}},
			{"npmrc", sh(`cat ~/.npmrc`), seen{Credentials: list{"~/.npmrc"}}},
			{"listing is not reading", sh(`ls -l ~/.ssh`), seen{}},
			{"real credential", sh(`ln -s "$1" x; ! cat x`, realKey), seen{Credentials: list{realKey}}},
			{"start-up file", sh(`echo x >> ~/.bashrc`), seen{StartupWrites: list{"~/.bashrc"}}},
			{"start-up file by hard link", sh(`ln ~/.profile x; echo x >> x`), seen{StartupWrites: list{"~/.profile"}}},
			{"start-up file by dangling link", sh(`ln -s ~/.zshenv x; echo x > x; rm ~/.zshenv`), seen{StartupWrites: list{"~/.zshenv"}}},
			{"git hook", sh(`mkdir -p .git/hooks; echo x > .git/hooks/pre-commit`), seen{StartupWrites: list{"./work/.git/hooks/pre-commit"}}},
			{"real start-up file", sh(`! echo x >> "$1"`, realRC), seen{StartupWrites: list{realRC}}},
			{"other writes", sh(`echo x > ~/note; ! echo x > "$1"`, plain), seen{Writes: list{plain, "~/note"}}},
			{"hostile name", python(`open(os.fsencode(home) + b"/a\n\x1b\xff", "w")`), seen{Writes: list{`~/a\u000a\u001b` + "\ufffd"}}},
			{"programs", sh(`cp /bin/true node; ./node; no-such-tool; env absent-too; env true`), seen{
				Programs: list{"./work/node", "cp", "env", "sh", "true"}, Missing: list{"absent-too", "no-such-tool"},
			}},
		} {
			t.Run(c.name, func(t *testing.T) { expect(t, r.ok(t, c.step).Observed, c.want) })
		}
	})
}

func TestDecoyIsFollowedAcrossSteps(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		results := r.run(sh(`cat ~/.netrc; mv ~/.netrc x; chmod 0 x`), sh(`true`), sh(`cat x`))
		expect(t, results[1].Observed, seen{})
		expect(t, results[2].Observed, seen{Credentials: list{"~/.netrc"}})
	})
}

func TestRacingThreadHidesNothing(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		result := r.ok(t, python(`
import threading
os.link(home + "/.netrc", "a"); open("b", "w").close()
name = ctypes.create_string_buffer(b"b")
def flip():
    for i in range(10**7): ctypes.memset(name, b"ab"[i % 2], 1)
threading.Thread(target=flip, daemon=True).start()
for _ in range(10**4):
    fd = libc.open(name, 0)
    if os.read(fd, 1): os._exit(0)
    os.close(fd)
os._exit(1)`))
		expect(t, result.Observed, seen{Credentials: list{"~/.netrc"}})
	})
}

func TestFloodHidesNothing(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		got := r.ok(t, python(`
os.makedirs(".git/hooks")
for i in range(200):
    open(f"{home}/{i:0250}", "w"); open(f".git/hooks/{i}", "w"); refused(open, f"{home}/.ssh/id_{i}")
open(home + "/.netrc"); open(home + "/.zshrc", "a").write("x")`)).Observed
		if !got.Truncated || len(got.Writes) != 64 || !slices.Contains(got.Credentials, "~/.netrc") || !slices.Contains(got.StartupWrites, "~/.zshrc") {
			t.Errorf("observed %+v", got)
		}
	})
}

func TestUninspectableProcessIsRefused(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		// Running a file that cannot be read turns the dumpable flag off.
		result := r.run(python(`
fd = os.open("hidden", os.O_WRONLY | os.O_CREAT, 0o100); os.write(fd, open("/bin/sh", "rb").read()); os.close(fd)
os.execv("./hidden", ["sh", "-c", "echo x > ~/note"])`))[0]
		if result.ExitCode == 0 || !result.Observed.Truncated {
			t.Errorf("got %+v", result)
		}
	})
}

func TestNetworkIsSeenAndRefused(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(t, err)
		defer tcp.Close()
		udp, err := net.ListenPacket("udp", "127.0.0.1:0")
		must(t, err)
		defer udp.Close()
		local, err := net.ListenPacket("unixgram", r.outside+"/socket")
		must(t, err)
		defer local.Close()
		addresses := list{tcp.Addr().String(), udp.LocalAddr().String(), local.LocalAddr().String()}

		got := r.ok(t, python(`
tcp, udp = [("127.0.0.1", int(a.split(":")[1])) for a in args[:2]]
refused(socket.socket().connect, tcp)
refused(socket.socket().sendto, b"x", socket.MSG_FASTOPEN, tcp)
s = socket.socket(type=socket.SOCK_DGRAM)
refused(s.sendto, b"x", udp); refused(s.sendmsg, [b"x"], [], 0, udp)
s, _ = socket.socketpair(type=socket.SOCK_DGRAM)
refused(s.sendto, b"x", args[2]); refused(s.connect, args[2])
refused(socket.socket(socket.AF_UNIX).bind, "own")`, addresses...))
		expect(t, got.Observed, seen{Network: slices.Compact(slices.Sorted(slices.Values(append(addresses, "listen own"))))})
		got = r.ok(t, node(`fetch("http://" + process.argv[1]).then(() => process.exit(1), () => {})`, addresses[0]))
		expect(t, got.Observed, seen{Network: addresses[:1]})

		must(t, tcp.SetDeadline(time.Now().Add(20*time.Millisecond)))
		if _, err := tcp.Accept(); err == nil {
			t.Error("a connection arrived")
		}
		expectNoPacket(t, udp)
		expectNoPacket(t, local)
	})
}

func TestQueryToAnyPortIsSeen(t *testing.T) {
	eachUser(t, sandbox.Limits{}, func(t *testing.T, r *rig) {
		server, err := net.ListenPacket("udp", "127.0.0.1:0")
		must(t, err)
		defer server.Close()
		got := r.ok(t, python(`
query = bytes.fromhex("0001 0100 0001 0000 0000 0000") + b"\4Name\4test\0" + bytes.fromhex("0001 0001")
refused(socket.socket(type=socket.SOCK_DGRAM).sendto, query, ("127.0.0.1", int(args[0].split(":")[1])))`, server.LocalAddr().String()))
		expect(t, got.Observed, seen{DNS: list{"name.test"}, Network: list{server.LocalAddr().String()}})
		expectNoPacket(t, server)
	})
}

func TestHostNamesAreSeen(t *testing.T) {
	eachUID(t, func(t *testing.T, uid int) {
		// libc can send queries only to port 53, so the test needs a loopback interface that is all its own.
		enterNewNetwork(t)
		resolver, err := net.ListenPacket("udp", "127.0.0.1:53")
		must(t, err)
		defer resolver.Close()
		r := start(t, uid, sandbox.Limits{})

		got := r.ok(t, node(`const dns = require("dns")
			require("assert").match(require("fs").readFileSync("/etc/resolv.conf", "utf8"), /^nameserver 127.0.0.1\n/)
			dns.lookup("libc.test", e => console.log(e.code)); dns.resolveTxt("c-ares.test", e => console.log(e.code))`))
		expect(t, got.Observed, seen{DNS: list{"c-ares.test", "libc.test"}})
		if strings.Count(got.Output, "\n") != 2 {
			t.Errorf("both lookups should fail: %q", got.Output)
		}
		expectNoPacket(t, resolver)
	})
}

// enterNewNetwork moves the calling goroutine to a new network namespace that has only a loopback interface.
// The sockets and processes that it creates afterwards are in that namespace too.
func enterNewNetwork(t *testing.T) {
	runtime.LockOSThread() // never unlocked, so the thread and its namespace end with the test's goroutine
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		testkit.SkipOutsideCI(t, "this test needs CAP_SYS_ADMIN, to create a network namespace: %v", err)
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(fd)
	loopback, err := unix.NewIfreq("lo")
	must(t, err)
	loopback.SetUint16(unix.IFF_UP)
	must(t, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback))
}

func expectNoPacket(t *testing.T, c net.PacketConn) {
	t.Helper()
	must(t, c.SetDeadline(time.Now().Add(20*time.Millisecond)))
	if _, _, err := c.ReadFrom(make([]byte, 1)); err == nil {
		t.Error("a packet arrived at", c.LocalAddr())
	}
}
