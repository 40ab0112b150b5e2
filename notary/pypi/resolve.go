package pypi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	maxPackages = 1000
	maxWants    = 50_000
	maxAttempts = 20_000 // releases tried in one resolution
)

var errTooComplex = errors.New("resolving them takes too long; give narrower versions")

// A choice is a release that the resolver has picked for a project.
type choice struct {
	file
	metadata metadata
	replaced []string // the files that were picked before, which keeps two projects from replacing each other for ever
}

// A want is a requirement, and the projects to whose choices it is owed: the one that states it, and those that asked for that one's extra.
type want struct {
	requirement
	by []string
}

// A need is all that is wanted of one project.
type need struct {
	project  string
	depth    int
	wants    []want
	versions specifiers
	extras   []string // those whose requirements have been followed; "" stands for the plain ones
}

// A resolver follows pip's: it picks the best release of one project at a time, replaces
// a pick that a later one rules out, and at a dead end goes back to a pick that caused it.
type resolver struct {
	*session
	roots      []requirement
	attempts   int
	deadEnd    error // the first, which is nearest to what was asked for
	parsed     memo[[]requirement]
	considered memo[[]file]
}

// A resolution is a set of releases that satisfy each other.
type resolution struct {
	choices []*choice
	byURL   []want // requirements that name a URL, which are not followed
}

func (s *session) resolve(roots []requirement) (*resolution, error) {
	r := &resolver{session: s, roots: roots}
	found, _, err := r.solve(map[string]*choice{})
	if found == nil && err == nil {
		err = cmp.Or(r.deadEnd, errors.New("no set of releases satisfies all requirements"))
	}
	return found, err
}

// solve completes the choices. If it cannot, it returns the projects whose choices are to blame.
func (r *resolver) solve(chosen map[string]*choice) (_ *resolution, blamed map[string]bool, _ error) {
	needs, byURL, err := r.needs(chosen)
	if err != nil {
		return nil, nil, err
	}
	next, files, err := r.mostUrgent(needs, chosen)
	if err != nil {
		return nil, nil, err
	}
	if next == nil {
		found := &resolution{byURL: byURL}
		for _, n := range needs {
			found.choices = append(found.choices, chosen[n.project])
		}
		return found, nil, nil
	}

	r.noteLookup(lookupOf(next.project, next.versions, files))
	blamed = map[string]bool{}
	var replaced []string
	if earlier, ok := chosen[next.project]; ok {
		replaced, blamed[next.project] = append(slices.Clone(earlier.replaced), earlier.text), true
	}
	for _, f := range files {
		if slices.Contains(replaced, f.text) {
			continue
		}
		found, causes, err := r.try(chosen, &choice{file: f, replaced: replaced})
		if found != nil || err != nil || !causes[next.project] {
			return found, causes, err // in the last case, no other release of this project would help
		}
		maps.Copy(blamed, causes)
	}
	if len(files) == 0 && r.deadEnd == nil {
		r.deadEnd = r.explain(next, chosen)
	}
	for _, w := range next.wants {
		for _, project := range w.by {
			blamed[project] = true
		}
	}
	return nil, blamed, nil
}

func (r *resolver) try(chosen map[string]*choice, c *choice) (_ *resolution, blamed map[string]bool, err error) {
	r.attempts++
	if r.attempts > maxAttempts {
		return nil, nil, errTooComplex
	}
	c.metadata, err = r.metadataOf(c.file)
	if err != nil {
		return nil, nil, err
	}
	_, err = r.requirements(c, "")
	if !r.meets(c.metadata.requiresPython) {
		err = fmt.Errorf("it needs Python %.100s, and the runner has %s", c.metadata.requiresPython, r.python.text)
	}
	if err != nil {
		r.deadEnd = cmp.Or(r.deadEnd, fmt.Errorf("%s cannot be installed: %w", c.id(), err))
		return nil, map[string]bool{c.project: true}, nil
	}
	chosen = maps.Clone(chosen)
	chosen[c.project] = c
	return r.solve(chosen)
}

func (r *resolver) requirements(c *choice, extra string) ([]requirement, error) {
	return r.parsed.get(c.url+" "+extra, func() ([]requirement, error) { return r.applicable(c.metadata.requires, extra) })
}

// needs follows the requirements from the roots through the choices, breadth first.
func (r *resolver) needs(chosen map[string]*choice) (needs []*need, byURL []want, _ error) {
	byProject := map[string]*need{"": {}}
	var queue []want
	for _, root := range r.roots {
		queue = append(queue, want{root, []string{""}})
	}
	for i := 0; i < len(queue); i++ {
		w := queue[i]
		if w.url != "" {
			byURL = append(byURL, w)
			continue
		}
		n := byProject[w.name]
		if n == nil {
			n = &need{project: w.name, depth: byProject[w.by[0]].depth + 1}
			byProject[w.name], needs = n, append(needs, n)
		}
		n.wants, n.versions = append(n.wants, w), append(n.versions, w.versions...)
		c, isChosen := chosen[w.name]
		for _, extra := range append([]string{""}, w.extras...) {
			if !isChosen || slices.Contains(n.extras, extra) {
				continue
			}
			if len(queue) > maxWants || r.ctx.Err() != nil {
				return nil, nil, errTooComplex
			}
			n.extras = append(n.extras, extra)
			by := []string{w.name}
			if extra != "" {
				by = append(by, w.by...)
			}
			requirements, _ := r.requirements(c, extra) // they were readable when c was tried
			for _, required := range requirements {
				queue = append(queue, want{required, by})
			}
		}
	}
	if len(needs) > maxPackages {
		return nil, nil, fmt.Errorf("there are more than %d of them", maxPackages)
	}
	return needs, byURL, nil
}

// mostUrgent returns the need to meet next and its candidates, or nil if all are met.
func (r *resolver) mostUrgent(needs []*need, chosen map[string]*choice) (*need, []file, error) {
	needs = slices.DeleteFunc(slices.Clone(needs), func(n *need) bool {
		c, ok := chosen[n.project]
		return ok && n.versions.allow(c.version)
	})
	if len(needs) == 0 {
		return nil, nil, nil
	}
	for _, n := range needs {
		r.prefetch(n.project, n.versions)
	}
	urgency := func(n *need) int {
		if _, ruledOut := chosen[n.project]; ruledOut {
			return -1
		}
		if _, pinned := n.versions.exact(); pinned {
			return 0
		}
		return n.depth
	}
	slices.SortFunc(needs, func(a, b *need) int { return cmp.Or(urgency(a)-urgency(b), cmp.Compare(a.project, b.project)) })
	var best []file
	for i, n := range needs {
		files, err := r.considered.get(n.project+n.versions.String(), func() ([]file, error) { return r.candidates(n.project, n.versions) })
		if err != nil || len(files) == 0 { // a dead end is best met at once
			return n, nil, err
		}
		if i == 0 {
			best = files
		}
	}
	return needs[0], best, nil
}

// explain says why a need has no candidates.
func (r *resolver) explain(n *need, chosen map[string]*choice) error {
	var causes []string
	for _, w := range n.wants {
		cause := w.String()
		if c, ok := chosen[w.by[0]]; ok {
			cause = c.id() + " needs " + cause
		}
		if !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	return r.noRelease(n.project, n.versions, strings.Join(causes, ", and "))
}

// noRelease says why a project has no candidates for what is wanted.
func (s *session) noRelease(project string, versions specifiers, wanted string) error {
	files, err := s.files(s.ctx, project)
	matching := slices.DeleteFunc(slices.Clone(files), func(f file) bool { return !versions.allow(f.version) })
	switch newest := candidates(s.usable(files), nil); {
	case err != nil:
		return err
	case len(files) == 0:
		return fmt.Errorf("the index has no package named %s", project)
	case len(s.usable(matching)) > 0:
		return fmt.Errorf("every release that fits has been yanked: %.300s", wanted)
	case len(matching) > 0 || len(newest) == 0:
		return fmt.Errorf("no release that fits is for %s: %.300s", s.target, wanted)
	default:
		return fmt.Errorf("no release fits: %.300s; the newest is %s", wanted, newest[0].version.text)
	}
}
