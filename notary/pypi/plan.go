package pypi

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

var (
	//go:embed install.py
	installScript string
	//go:embed load.py
	loadScript string
)

// binFolder is that of the virtual environment which install.py makes in the work folder.
const binFolder = "venv/bin"

// A distribution is a downloaded package, and what its archive says.
type distribution struct {
	install.Package
	*contents
}

func newDistribution(name fileName, archive fetch.File, c *contents) distribution {
	pin := install.Pin{Name: name.project, Version: name.version.text, File: name.text}
	return distribution{install.Package{Pin: pin, ID: name.id(), Archive: archive, ScriptsDiffer: !c.isOf(name)}, c}
}

// A task is the argument of install.py.
type task struct {
	Wheels []string `json:"wheels"`
	// The rest describe a build.
	Folder        string   `json:"folder,omitzero"`
	Backend       string   `json:"backend"`
	BackendPath   []string `json:"backendPath"`
	BuildRequires []string `json:"buildRequires"`
	// The build fails if the wheel has more than these, unless they are nil.
	Requires []string `json:"requires,omitzero"`
	Commands []string `json:"commands,omitzero"`
}

// A planner turns distributions into a plan.
type planner struct {
	*session
	resolved bool                      // the dependencies come from the packages' metadata, and not from a lock file
	offline  bool                      // the plan only describes the package, and will not run
	pinned   map[string][]distribution // by their Path
	result   install.Plan
}

func (p *planner) unsupported(id, what string) {
	p.result.Unsupported = append(p.result.Unsupported, install.Unsupported{Package: id, What: what})
}

// fetchResolved resolves the requirements of the package with the given ID, and downloads the result. The roots come first.
func (p *planner) fetchResolved(roots []requirement, id string) ([]distribution, error) {
	found, err := p.resolve(roots)
	if err != nil {
		return nil, err
	}
	for _, w := range found.byURL {
		holder := id
		if i := slices.IndexFunc(found.choices, func(c *choice) bool { return c.project == w.by[0] }); i >= 0 {
			holder = found.choices[i].id()
		}
		p.unsupported(holder, "a dependency that it names by URL ("+w.name+")")
	}
	all := make([]distribution, len(found.choices))
	return all, inParallel(found.choices, func(i int, chosen *choice) error {
		archive, err := p.archiveOf(chosen.file)
		if err != nil {
			return err
		}
		c, err := readContents(archive)
		if err != nil {
			return fmt.Errorf("cannot unpack %s: %w", chosen.text, err)
		}
		all[i] = newDistribution(chosen.fileName, archive, c)
		all[i].ScriptsDiffer = all[i].ScriptsDiffer || !c.equal(chosen.metadata)
		return nil
	})
}

// plan installs the wheels, builds the source distributions, runs each package's start-up files, and imports the direct packages.
func (p *planner) plan(packages []distribution) (*install.Plan, error) {
	// Of two files with one name the later wins, and pip installs dependencies first.
	slices.SortFunc(packages, func(a, b distribution) int {
		if a.Direct != b.Direct {
			return map[bool]int{true: 1, false: -1}[a.Direct]
		}
		return cmp.Compare(a.Name, b.Name)
	})
	p.result.Steps = []install.Step{{Step: installStep("install", task{Wheels: p.addWheels("", packages)})}}
	for _, d := range packages {
		if d.build == nil {
			continue
		}
		if err := p.addBuild(d); err != nil {
			return nil, fmt.Errorf("to build %s: %w", d.ID, err)
		}
	}
	for _, d := range packages {
		if len(d.startupFiles) > 0 || d.build != nil { // what a build gives is not known yet
			p.result.Steps = append(p.result.Steps, install.Step{Step: loadStep("pth", d), Package: d.ID, Shown: strings.Join(d.startupFiles, ", ")})
		}
	}
	for _, d := range packages {
		if !d.Direct {
			continue
		}
		p.result.Steps = append(p.result.Steps, install.Step{Step: loadStep("import", d), Phase: install.Load, Package: d.ID})
		for _, name := range slices.Sorted(maps.Keys(d.commands)) {
			command := install.Command{Name: name, Package: d.ID, Argv: []string{binFolder + "/" + name}}
			if d.build == nil { // a build may give a command another entry point than was declared
				command.Program = d.commands[name]
			}
			command.NeedsExtra = strings.Contains(d.commands[name], "[")
			p.result.Commands = append(p.result.Commands, command)
		}
	}
	p.result.Lookups = p.lookups
	return &p.result, nil
}

// addWheels has the runner unpack those of the packages that are wheels, and returns their names.
func (p *planner) addWheels(folder string, packages []distribution) (names []string) {
	for _, d := range packages {
		if d.build == nil {
			d.Path = folder
			names = append(names, d.Name)
			p.result.Packages = append(p.result.Packages, d.Package)
			p.result.Inputs = append(p.result.Inputs, runner.Input{Path: path.Join("work", folder, "unpacked", d.Name), Zip: true, File: d.Archive.Path})
		}
	}
	return names
}

// addBuild gives a source distribution an environment of its own, with its build requirements in it.
func (p *planner) addBuild(d distribution) error {
	folder := "build/" + d.Name
	tools, isPinned := p.pinned[folder]
	if !isPinned && !p.offline {
		roots, err := p.applicable(d.build.Requires, "")
		if err != nil {
			return err
		}
		tools, err = p.fetchResolved(roots, d.ID)
		if err != nil {
			return err
		}
	}
	for _, tool := range tools {
		if tool.build != nil {
			p.unsupported(d.ID, "a build requirement that has no wheel ("+tool.ID+")")
		}
	}
	slices.SortFunc(tools, func(a, b distribution) int { return cmp.Compare(a.Name, b.Name) })
	build := task{Wheels: p.addWheels(folder, tools), Folder: folder, Backend: d.build.Backend, BackendPath: d.build.BackendPath, BuildRequires: d.build.Requires}
	if p.resolved {
		build.Requires = append([]string{}, d.requires...)
	}
	if d.Direct {
		build.Commands = slices.AppendSeq([]string{}, maps.Keys(d.commands))
	}
	p.result.Packages = append(p.result.Packages, d.Package)
	p.result.Inputs = append(p.result.Inputs, runner.Input{Path: path.Join("work", folder, "archive"), File: d.Archive.Path})
	p.result.Steps = append(p.result.Steps, install.Step{Step: installStep("build", build), Package: d.ID, Shown: d.build.Backend})
	return nil
}

func installStep(name string, t task) sandbox.Step {
	argument, _ := json.Marshal(t, jsontext.AllowInvalidUTF8(true)) // strings always marshal
	return sandbox.Step{Name: name, Argv: []string{"python3", "-ISBc", installScript, string(argument)}}
}

func loadStep(name string, d distribution) sandbox.Step {
	return sandbox.Step{
		Name: name, Argv: []string{"python", "-ISBc", loadScript, name, d.Name},
		Env: []string{"PATH=$SCRATCH/work/" + binFolder + ":$PATH"},
	}
}
