package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

var (
	tutorialBlock    = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	tutorialVariable = regexp.MustCompile(`^\w+='`)
	// tutorialNoise matches what differs from run to run: ids and times.
	tutorialNoise = regexp.MustCompile(`\b[A-Z2-7]{26}\b|\d{4}-\d\d-\d\dT[\d:]{8}Z`)
)

func TestTutorial(t *testing.T) {
	t.Parallel()
	followTutorial(t, "tutorial.md", "docs/tutorial")
}

func TestTutorialForTwoTeams(t *testing.T) {
	t.Parallel()
	followTutorial(t, "two-teams.md", ".")
}

// followTutorial follows a page from top to bottom, with docs/tutorial copied to
// filesDir. It saves the page's files, runs its commands, and compares what they
// print with the page. Only the ports differ.
func followTutorial(t *testing.T, name, filesDir string) {
	for _, program := range []string{"bash", "curl", "jq", "python3"} {
		testkit.NeedProgram(t, program)
	}
	page, err := os.ReadFile("../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	reader := &tutorialReader{t: t, dir: t.TempDir(), env: rig.Command(t).Env}
	reader.env = append(reader.env, "PATH="+filepath.Dir(testkit.Binary(t))+":"+os.Getenv("PATH"))
	if err := os.CopyFS(filepath.Join(reader.dir, filesDir), os.DirFS("../docs/tutorial")); err != nil {
		t.Fatal(err)
	}

	_, apiPort, _ := strings.Cut(testkit.FreeAddress(), ":")
	listen, opsListen := testkit.FreeAddress(), testkit.FreeAddress()
	freePorts := strings.NewReplacer(
		"8000", apiPort,
		"127.0.0.1:8083", listen,
		"127.0.0.1:9464", opsListen,
		"$ mcpgate run ", "$ mcpgate run --listen "+listen+" --ops-listen "+opsListen+" ",
	)
	for _, block := range tutorialBlock.FindAllStringSubmatch(freePorts.Replace(string(page)), -1) {
		language, text := block[1], block[2]
		switch {
		case text == "make install\n":
			// The binary under test is already on PATH.
		case language == "sh":
			reader.definitions += text
		case language == "yaml":
			reader.save(text)
		case language == "console":
			reader.run(text)
		default:
			t.Fatalf("this test cannot follow a %s block:\n%s", language, text)
		}
	}
	if reader.gateway == nil {
		t.Error("the page never started the gateway")
	}
}

// A tutorialReader does what the page tells its reader to do.
type tutorialReader struct {
	t   *testing.T
	dir string
	env []string
	// definitions holds the shell functions and variables so far, since each
	// block runs in a new shell.
	definitions string
	gateway     *testkit.Process
}

// save appends a block to the file that the comment on its first line ends with.
// If the gateway is running, save waits for it to load the change.
func (r *tutorialReader) save(block string) {
	comment, _, _ := strings.Cut(block, "\n")
	words := strings.Fields(comment)
	path := filepath.Join(r.dir, words[len(words)-1])
	before, _ := os.ReadFile(path) // The file may not exist yet.
	if err := os.WriteFile(path, append(before, block...), 0o600); err != nil {
		r.t.Fatal(err)
	}
	r.awaitReload()
}

// awaitReload waits for a running gateway to load a change. A page makes only one.
func (r *tutorialReader) awaitReload() {
	if r.gateway == nil {
		return
	}
	r.gateway.Await(r.t, "the config is reloaded", func() bool { return strings.Contains(r.log(), "config reloaded") })
}

// log is the gateway's, which a page may have sent to a file.
func (r *tutorialReader) log() string {
	file, _ := os.ReadFile(filepath.Join(r.dir, "gateway.log"))
	return r.gateway.Log() + string(file)
}

// run runs the lines of a block that start with a prompt, and expects the other lines as their output.
func (r *tutorialReader) run(block string) {
	var script, want string
	for line := range strings.Lines(block) {
		command, isCommand := strings.CutPrefix(line, "$ ")
		switch {
		case !isCommand:
			want += line
		case tutorialVariable.MatchString(command):
			r.definitions += command
		default:
			script += command
		}
	}

	var got string
	switch {
	case strings.HasPrefix(script, "python3 "):
		got = r.startServer(script, " API: ").Stdout()
	case strings.HasPrefix(script, "mcpgate run "):
		r.gateway = r.startServer(script, "Ready.")
		got = r.gateway.Stdout()
	default:
		if strings.Contains(script, "gateway.log") { // An audit line is written after its reply.
			r.gateway.Await(r.t, "the calls are audited", func() bool { return strings.Contains(r.log(), `"outcome":"replayed"`) })
		}
		output, _ := r.shell(script).CombinedOutput() // The page also shows a command that fails.
		got = string(output)
	}
	if withoutNoise(got) != withoutNoise(want) {
		r.t.Fatalf("$ %sprinted:\n%s\nbut the page has:\n%s", script, got, want)
	}
	if strings.HasPrefix(script, "mcpgate keys revoke ") {
		r.awaitReload()
	}
}

// startServer runs a command until the test ends, and waits for it to print ready.
func (r *tutorialReader) startServer(command, ready string) *testkit.Process {
	server := testkit.Launch(r.t, r.shell("exec "+command))
	server.Await(r.t, "it prints "+ready, func() bool { return strings.Contains(server.Stdout(), ready) })
	return server
}

func (r *tutorialReader) shell(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-c", r.definitions+script)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

func withoutNoise(output string) string {
	return tutorialNoise.ReplaceAllString(strings.TrimSpace(output), "ID")
}
