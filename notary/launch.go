package notary

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mcpgate/sandbox"
)

// A Launch says how to start a package's commands. It is copied into the record, so it must hold no secret.
type Launch struct {
	// Command is the one that gets Args and Env. If it is empty, all do.
	Command string            `json:"command,omitzero"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

const maxLaunchBytes = 16 << 10

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// reservedVariable matches what would load other code, or lead a program away from the decoys and the resolver.
	reservedVariable = regexp.MustCompile(`(?i)^(PATH|HOME|USER|TMPDIR|SHELL|SHELLOPTS|ENV|IFS|CDPATH|PS4|NETRC|KUBECONFIG|DOCKER_CONFIG|` +
		`GH_CONFIG_DIR|CLOUDSDK_CONFIG|AWS_SHARED_CREDENTIALS_FILE|HOSTALIASES|LOCALDOMAIN|RES_OPTIONS|GCONV_PATH|LOCPATH|VIRTUAL_ENV|` +
		`(HTTPS?|ALL)_PROXY|(NODE_|NPM_CONFIG_|PYTHON|PIP_|LD_|GLIBC_|BASH|OPENSSL_|XDG_|PERL|RUBY)\w*)$`)
	// harmlessVariables are reserved by their prefix, but common in a server's settings.
	harmlessVariables = []string{"NODE_ENV", "PYTHONUNBUFFERED", "PYTHONUTF8", "PYTHONIOENCODING"}
)

func (l Launch) isZero() bool { return l.Command == "" && len(l.Args) == 0 && len(l.Env) == 0 }

// Validate returns a [RequestError] if a command cannot be started like this.
func (l Launch) Validate() error {
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		switch {
		case !variableName.MatchString(name):
			return RequestError(fmt.Sprintf("%.100q is not the name of a variable; use letters, digits and underscores", name))
		case reservedVariable.MatchString(name) && !slices.Contains(harmlessVariables, name):
			return RequestError(fmt.Sprintf("the variable %.100s could change what the sandbox observes; leave it out", name))
		}
	}
	switch all := strings.Join(slices.Concat(l.Args, l.environment()), " "); {
	case len(all) > maxLaunchBytes:
		return RequestError(fmt.Sprintf("the arguments and variables are over %d KiB; give fewer", maxLaunchBytes>>10))
	case strings.ContainsRune(all, 0):
		return RequestError("an argument or a variable holds a NUL character; remove it")
	}
	return nil
}

func (l Launch) environment() (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		pairs = append(pairs, name+"="+sandbox.Literal(l.Env[name]))
	}
	return pairs
}

// checkAgainst returns a [RequestError] if the launch would apply to none of an artifact's commands.
func (l Launch) checkAgainst(e *evidence) error {
	var names []string
	for _, c := range e.plan.Commands {
		names = append(names, c.Name)
	}
	switch {
	case l.isZero() || e.blocker != nil:
		return nil
	case len(names) == 0:
		return RequestError("it has no command, so leave out the command, the arguments and the variables")
	case l.Command != "" && !slices.Contains(names, l.Command):
		return RequestError(fmt.Sprintf("it has no command %.100q; it has %s", l.Command, quoteSome(names)))
	}
	return nil
}
