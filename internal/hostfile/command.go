package hostfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mcpgate/internal/envfile"
	"mcpgate/internal/envvar"
	"mcpgate/internal/packaged"
)

// command converts a server that the host starts. One that only relays to a URL becomes that URL.
func (c *converter) command(e entry) (Source, error) {
	env, err := c.environment(e)
	if err != nil {
		return Source{}, err
	}
	words, err := commandLine(e)
	if err != nil {
		return Source{}, err
	}
	args := make([]template, len(words))
	for i, word := range words {
		own := env
		if i > 0 && shellFlag.MatchString(words[i-1]) && strings.HasSuffix(words[0], "sh") {
			own = leftToTheShell(env)
		}
		args[i] = c.resolve(word, own)
	}

	program := filepath.Base(args[0])
	bridgedURL := envvar.From(func(name string) string { return env[name] }, envvar.URL).Value
	if program == "mcpgate" && slices.Contains(args, "bridge") && (slices.ContainsFunc(args, c.isThisGateway) || c.isThisGateway(bridgedURL)) {
		return Source{}, errSelf
	}
	if i := slices.IndexFunc(args, mcpRemote.MatchString); i >= 0 {
		address, headers, ok := readMCPRemote(args[i+1:])
		switch {
		case slices.ContainsFunc(args, c.isThisGateway):
			return Source{}, errSelf
		case ok && !slices.ContainsFunc(slices.Collect(maps.Keys(env)), networkVariable.MatchString):
			c.notef("the gateway calls its URL, without mcp-remote")
			return c.remote(address, headers)
		}
		c.notef("mcp-remote stays, since it uses the old HTTP+SSE transport or an option that the gateway lacks")
	}
	if spec := packageIn(program, args[1:]); spec != "" {
		c.notef("%s runs whatever the registry serves; to run only what the notary approved, replace command with package: %q and args, as in docs/notary/gateway.md", program, spec)
	}
	if program == "docker" || program == "podman" {
		inheritForContainer(args, env)
	}

	source := Source{Name: c.name, Env: map[string]string{}, Dir: c.path("cwd", e.Cwd)}
	if info, err := os.Stat(source.Dir); err != nil || !info.IsDir() {
		return Source{}, fmt.Errorf("it runs in %s, which is not a folder on this machine", source.Dir)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		source.Env[name] = render(c.envValue(name, env[name]))
	}
	for _, arg := range c.arguments(args) {
		source.Command = append(source.Command, render(arg))
	}
	return source, nil
}

// packageIn returns what npx or uvx would run, as a source names it, or "". VERSION stands for one that is left open.
func packageIn(program string, args []string) string {
	prefix, runsPackages := map[string]string{"npx": "", "uvx": "pypi:"}[program]
	i := slices.IndexFunc(args, func(arg string) bool { return !slices.Contains([]string{"-y", "--yes", "-q", "--quiet"}, arg) })
	if !runsPackages || i < 0 || mcpRemote.MatchString(args[i]) {
		return ""
	}
	spec, err := packaged.ParseSpec(prefix + strings.TrimSuffix(args[i], "@latest"))
	if err != nil {
		return ""
	}
	spec.Version = cmp.Or(spec.Version, "VERSION")
	return spec.String()
}

var validEnvName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// environment returns the variables of the entry's envFile, and over them those of its env.
func (c *converter) environment(e entry) (map[string]template, error) {
	env := map[string]template{}
	if e.EnvFile != "" {
		file := c.path("envFile", e.EnvFile)
		data, err := os.ReadFile(file)
		if err == nil {
			env, err = envfile.Parse(data)
		}
		if slices.ContainsFunc(slices.Collect(maps.Values(env)), hasReference) {
			err = errNUL
		}
		if err != nil {
			return nil, fmt.Errorf("its envFile %s cannot be read (%w): correct it, and import again", file, err)
		}
		c.notef("the values of %s are copied, so import again when they change", file)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		if value := e.Env[name]; value == nil {
			delete(env, name)
		} else {
			env[name] = c.resolve(string(*value), nil)
		}
	}
	for name := range env {
		if !validEnvName.MatchString(name) {
			return nil, errors.New("a name in its env is not of letters, digits and _")
		}
	}
	return env, nil
}

var windowsShell = regexp.MustCompile(`(?i)(^|\\)cmd(\.exe)?$`)

// commandLine returns the program and its arguments. Cursor lets the command hold
// both, and on Windows a file starts npx through cmd /c.
func commandLine(e entry) ([]string, error) {
	command := strings.TrimSpace(e.Command)
	words := []string{command}
	if name, _, assigns := strings.Cut(command, "="); command == "" || assigns && validEnvName.MatchString(name) {
		return nil, errors.New("its command does not start with a program: move any NAME=value to env")
	}
	if fields := strings.Fields(command); len(fields) > 1 && (!strings.ContainsAny(fields[0], `/\`) || isFile(fields[0])) {
		if strings.ContainsAny(command, `"'`) {
			return nil, errors.New("its command is a line with quotes: move the arguments to args")
		}
		words = fields
	}
	for _, arg := range e.Args {
		words = append(words, string(arg))
	}
	if len(words) > 2 && windowsShell.MatchString(words[0]) && strings.EqualFold(words[1], "/c") {
		program, err := commandLine(entry{Command: words[2]})
		return append(program, words[3:]...), err
	}
	words[0] = withHome(words[0])
	return words, nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

var shellFlag = regexp.MustCompile(`^-[a-z]*c$`)

// leftToTheShell keeps a script's references to its own environment as they are
// written. A value that was pasted into the script would be read as code.
func leftToTheShell(env map[string]template) map[string]template {
	written := map[string]template{}
	for name := range env {
		written[name] = "${" + name + "}"
	}
	return written
}

// inheritForContainer adds the variables that `docker run -e NAME` would take from
// the host's environment, since a command gets only those that its config names.
func inheritForContainer(args []template, env map[string]template) {
	for i, arg := range args[1:] {
		name, joined := strings.CutPrefix(arg, "--env=")
		if _, set := env[name]; !set && validEnvName.MatchString(name) && (joined || args[i] == "-e" || args[i] == "--env") {
			env[name] = mark + name + mark
		}
	}
}

var (
	mcpRemote = regexp.MustCompile(`(^|/)mcp-remote(@[\w.^~-]+)?$`)
	// networkVariable matches the variables that change how mcp-remote connects.
	networkVariable = regexp.MustCompile(`(?i)^NODE_(EXTRA_CA_CERTS|TLS_)|_PROXY$`)
)

// readMCPRemote reads the arguments of mcp-remote, which serves a URL on stdio.
// It reports false if they ask for something that only mcp-remote does.
func readMCPRemote(args []template) (address template, headers map[string]template, ok bool) {
	headers = map[string]template{}
	isHTTP := false
	for i := 0; i < len(args); i++ {
		switch arg, hasValue := args[i], i+1 < len(args); {
		case arg == "--header" && hasValue && strings.Contains(args[i+1], ":"):
			i++
			name, value, _ := strings.Cut(args[i], ":")
			headers[strings.TrimSpace(name)] = value
		case arg == "--transport" && hasValue && strings.HasPrefix(args[i+1], "http-"):
			i++
			isHTTP = args[i] == "http-only"
		case arg == "--allow-http", arg == "--debug", arg == "--silent":
		case address == "" && urlParts.MatchString(arg):
			address = arg
		default:
			return "", nil, false
		}
	}
	return address, headers, address != "" && (isHTTP || !ssePath.MatchString(address))
}
