package notary

import (
	"regexp"
	"slices"

	"mcpgate/mcpcore"
	"mcpgate/notary/install"
	"mcpgate/notary/record"
	"mcpgate/sandbox"
)

// maxCommands bounds the commands that are started of one package.
const maxCommands = 32

// A command is a program to start, and what came of that.
type command struct {
	install.Command
	aliases []string // its other names
	launch  Launch
	// It is started with the legacy handshake, which no server minds. One that answers is started again with the
	// modern one, on which some legacy servers crash.
	legacy, modern start
}

// A start is one step of a command.
type start struct {
	conversation
	command *command
}

// planCommands chooses the commands to start: each program once, under the name that the launch gives it, if any.
func (e *evidence) planCommands(launch Launch) {
	offered := slices.Clone(e.plan.Commands)
	if i := slices.IndexFunc(offered, func(c install.Command) bool { return c.Name == launch.Command }); i > 0 {
		offered = slices.Concat(offered[i:i+1], offered[:i], offered[i+1:])
	}
	counts := map[string]int{}
	for _, offer := range offered {
		counts[offer.Package]++
		if counts[offer.Package] == maxCommands+1 {
			e.tooManyCommands = append(e.tooManyCommands, offer.Package)
		}
		if counts[offer.Package] > maxCommands {
			continue
		}
		if i := slices.IndexFunc(e.commands, func(c *command) bool { return c.SameProgram(offer) }); i >= 0 {
			e.commands[i].aliases = append(e.commands[i].aliases, offer.Name)
			continue
		}
		c := &command{Command: offer}
		if launch.Command == "" || launch.Command == offer.Name {
			c.launch = launch
		}
		c.legacy, c.modern = start{conversation{version: mcpcore.V20251125}, c}, start{conversation{version: mcpcore.V20260728}, c}
		e.commands = append(e.commands, c)
	}
}

// withCommands adds the steps of the commands to a job's. The starts are by the index of their step.
func (e *evidence) withCommands(steps []install.Step) (all []install.Step, starts map[int]*start) {
	all, starts = slices.Clone(steps), map[int]*start{}
	for _, c := range e.commands {
		for i, step := range steps {
			if step.Phase == install.Load && step.Package == c.Package { // importing a server often starts it
				all[i].Env = slices.Concat(all[i].Env, c.launch.environment())
			}
		}
		for _, s := range []*start{&c.legacy, &c.modern} {
			starts[len(all)] = s
			all = append(all, install.Step{Phase: install.Start, Package: c.Package, Step: sandbox.Step{
				Name: shortName(c.Name), Argv: slices.Concat(c.Argv, c.launch.Args), Env: c.launch.environment(), Interactive: true,
			}})
		}
	}
	return all, starts
}

// dialogue passes each turn to the start that it is about.
func dialogue(starts map[int]*start) sandbox.Dialogue {
	return func(turn sandbox.Turn) sandbox.Reply {
		if previous := starts[turn.Step-1]; previous != nil {
			previous.finish()
		}
		if s := starts[turn.Step]; s != nil && !s.isNeedless() {
			return s.take(turn)
		}
		return sandbox.Reply{Skip: true}
	}
}

func (s *start) isNeedless() bool { return s == &s.command.modern && !s.command.legacy.answered }

// preferred is the start whose tools the gateway would be shown.
func (c *command) preferred() *start {
	if c.modern.isServer() {
		return &c.modern
	}
	return &c.legacy
}

// signedCommands describes each command that was started, under each of its names.
func (e *evidence) signedCommands() (commands []record.Command) {
	for _, s := range e.steps {
		if s.start == nil || s.start != s.start.command.preferred() {
			continue
		}
		c := s.start.command
		signed := record.Command{
			Name: s.Name, Args: c.launch.Args, Env: c.launch.Env, Outcome: outcomeOf(s), Server: s.start.server, Tools: s.start.signedTools(),
		}
		if s.isDependency {
			signed.Package = s.pkg
		}
		if s.start.ending <= inputClosed && s.Stopped == "" {
			signed.ExitCode = s.ExitCode
		}
		commands = append(commands, signed)
		for _, alias := range c.aliases {
			signed.Name, signed.SameAs = shortName(alias), s.Name
			commands = append(commands, signed)
		}
	}
	return commands
}

func outcomeOf(s step) record.Outcome {
	switch {
	case s.start.isServer():
		return record.MCP
	case s.Stopped != "" || s.start.flooded() || failedToStart(s) != nil:
		return record.Failed
	case s.start.ending == inputOpen:
		return record.Exited
	case s.start.ending == inputClosed:
		return record.Waited
	}
	return record.Stopped
}

// loadError matches what Node and Python print of a program that they cannot load, that does not fit
// its dependencies, or that the sandbox has tripped.
var loadError = regexp.MustCompile(`(?m)Cannot find (?:module|package) '|\bERR_(?:REQUIRE_ESM|REQUIRE_ASYNC_MODULE|DLOPEN_FAILED|UNKNOWN_BUILTIN_MODULE|` +
	`UNKNOWN_FILE_EXTENSION|PACKAGE_PATH_NOT_EXPORTED|UNSUPPORTED_DIR_IMPORT)\b|^SyntaxError: .*\n(?:.*\n){0,6}?\s+at .*\(node:internal/(?:modules|vm)|` +
	`^TypeError: .* (?:is not a function|is not a constructor|unexpected keyword argument)|` +
	`^(?:ReferenceError|ModuleNotFoundError|ImportError|IndentationError|AttributeError|NameError):|^ *\^+\nSyntaxError: .*\n?\z|uv_interface_addresses`)

var (
	// uncaught matches how Node and Python report an exception that ended a program.
	uncaught = regexp.MustCompile(`(?m)^Node\.js v\d|^Traceback \(most recent call last\):`)
	usage    = regexp.MustCompile(`(?i)\busage\b`)
)

// failedToStart tells a command that never got going from one that chose to fail, as after printing its usage.
// Apart from the word usage, what a command prints can only count against it.
func failedToStart(s step) *judgement {
	const cannotExecute, notFound, firstSignal, lastSignal = 126, 127, 129, 192
	if s.start == nil || s.start.command.legacy.answered || s.start.ending > inputClosed || s.Stopped != "" || s.ExitCode == 0 {
		return nil
	}
	var cause string
	switch {
	case s.ExitCode == cannotExecute || s.ExitCode == notFound:
		cause = "its program or its interpreter cannot be run"
	case s.ExitCode >= firstSignal && s.ExitCode <= lastSignal:
		cause = "it crashed"
	case loadError.MatchString(s.Output) && !s.start.command.NeedsExtra:
		cause = "it lacks a module, or needs what this runtime or the sandbox does not have"
	case uncaught.MatchString(s.Output) && !usage.MatchString(s.Output) && !s.start.command.NeedsExtra:
		cause = "it ended with an exception; if it needs arguments or variables, give them to the check"
	default:
		return nil
	}
	return inconclusive("start_failed", "%s never got going, so what it would have done is unknown: %s.", s.subject(), cause)
}

func unlistedTools(s step) *judgement {
	if s.start == nil || !s.start.isServer() || s.start.tools != nil {
		return nil
	}
	return inconclusive("tools_unlisted", "%s is an MCP server whose tools could not be listed: %s.", s.subject(), s.start.problem)
}

func unstartedCommands(e *evidence) *judgement {
	if len(e.tooManyCommands) == 0 {
		return nil
	}
	pkg := e.originOf(e.tooManyCommands[0]).pkg
	return needsReview("too_many_commands", "%q has over %d commands, and the rest were not started.", pkg, maxCommands).blame(pkg)
}
