package npm

import (
	_ "embed"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"mcpgate/notary/install"
	"mcpgate/sandbox"
	"mcpgate/sandbox/runner"
)

var (
	//go:embed import.mjs
	importScript string
	//go:embed link.mjs
	linkScript string
)

// plan puts the scripts in npm's order, which is event by event over all packages, and then imports the direct packages.
func (t Tree) plan(o install.Options) (*install.Plan, error) {
	project, err := t.projectManifest(o.Dir)
	if err != nil {
		return nil, err
	}
	links, commands := t.commands()
	plan := &install.Plan{Inputs: []runner.Input{project}, Commands: commands, Unsupported: t.Unsupported, Lookups: t.Lookups}
	for _, event := range []string{Preinstall, Install, Postinstall} {
		if event == Install && len(links) > 0 {
			plan.Steps = append(plan.Steps, install.Step{Step: nodeStep("link", linkScript, links...)})
		}
		for _, p := range t.Packages {
			for _, script := range p.Scripts {
				if script.Event != event {
					continue
				}
				step, err := p.Step(script, o.Runner.Node)
				if err != nil {
					return nil, err
				}
				plan.Steps = append(plan.Steps, install.Step{Step: step, Package: p.ID, Shown: script.Command})
			}
		}
	}
	for _, p := range t.Packages {
		plan.Packages = append(plan.Packages, p.Package)
		if p.Archive.Path != "" {
			plan.Inputs = append(plan.Inputs, runner.Input{Path: path.Join("work", p.Path), Archive: true, File: p.Archive.Path})
		}
		if p.Direct {
			holder, folder := splitPath(p.Path)
			step := nodeStep("import", importScript, append([]string{folder}, slices.Sorted(maps.Values(p.Manifest.Bin))...)...)
			step.Dir = path.Join("work", holder)
			plan.Steps = append(plan.Steps, install.Step{Step: step, Phase: install.Load, Package: p.ID})
		}
	}
	return plan, nil
}

func nodeStep(name, script string, args ...string) sandbox.Step {
	return sandbox.Step{Name: name, Argv: append([]string{"node", "--input-type=module", "--eval", script}, args...)}
}

// splitPath cuts a package's path into the folder whose node_modules holds it, and its name there.
func splitPath(p string) (holder, folder string) {
	const between = "/node_modules/"
	i := strings.LastIndex("/"+p, between)
	if i < 0 {
		return "", ""
	}
	return p[:max(i-1, 0)], p[i+len(between)-1:]
}

// commands returns the arguments of link.mjs, and the direct packages' commands. Of two with one name, the first gets the link.
func (t Tree) commands() (links []string, direct []install.Command) {
	taken := map[string]bool{}
	for _, p := range t.Packages {
		holder, _ := splitPath(p.Path)
		for _, name := range slices.Sorted(maps.Keys(p.Manifest.Bin)) {
			link, target := path.Join(holder, "node_modules/.bin", name), path.Join(p.Path, p.Manifest.Bin[name])
			program := target
			if !taken[link] {
				program, taken[link] = link, true
				links = append(links, link, target)
			} else if p.Direct {
				links = append(links, target, target) // which only makes it executable
			}
			if p.Direct {
				direct = append(direct, install.Command{Name: name, Package: p.ID, Argv: []string{program}, Program: target})
			}
		}
	}
	return links, direct
}

// projectManifest writes the package.json of the project. Some scripts read that, and give up early if there is none.
func (t Tree) projectManifest(dir string) (runner.Input, error) {
	project := struct {
		Name         string            `json:"name"`
		Version      string            `json:"version"`
		Dependencies map[string]string `json:"dependencies"`
	}{"project", "1.0.0", map[string]string{}}
	for _, p := range t.Packages {
		if _, folder := splitPath(p.Path); p.Direct {
			project.Dependencies[folder] = "*"
		}
	}
	input := runner.Input{Path: "work/package.json", File: filepath.Join(dir, "project.json")}
	manifest, err := json.Marshal(project, json.Deterministic(true))
	if err != nil || os.WriteFile(input.File, manifest, 0o600) != nil {
		return runner.Input{}, errors.New("a file could not be written to the temporary folder")
	}
	return input, nil
}
