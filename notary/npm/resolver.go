package npm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
)

// Unchanged reports whether the registry still gives the same answers, so that npm would install the same tree.
func (r *Registry) Unchanged(ctx context.Context, lookups []install.Lookup, nodeVersion string) bool {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(install.ParallelFetches)
	for _, lookup := range lookups {
		group.Go(func() error {
			s, err := parseDependency(lookup.Name, lookup.Wanted)
			if err != nil || r.answer(ctx, s, nodeVersion).digest() != lookup.Digest {
				return errors.New("changed")
			}
			return nil
		})
	}
	return group.Wait() == nil
}

// An answer is the release for a spec, or why there is none that can be installed.
type answer struct {
	release Release
	err     error
}

func (r *Registry) answer(ctx context.Context, s spec, nodeVersion string) answer {
	rel, err := r.resolve(ctx, s, nodeVersion)
	if m := rel.Manifest; err == nil && !thisPlatform().supports(m) {
		err = absentError{fmt.Errorf("%s@%s is for another operating system or processor", m.Name, m.Version)}
	}
	return answer{rel, err}
}

func (a answer) digest() string {
	hash := sha256.New()
	_ = json.MarshalWrite(hash, a.release, json.Deterministic(true), likeJavaScript) // a release holds only strings
	fmt.Fprint(hash, a.err)
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

// A resolver asks the registry each question of one layout once.
type resolver struct {
	registry    *Registry
	nodeVersion string
	answers     map[question]answer
}

type question struct{ name, wanted string }

func (e *edge) question() question { return question{e.spec.name, e.spec.wanted} }

func (r *resolver) knows(e *edge) bool {
	_, known := r.answers[e.question()]
	return known || e.err != nil
}

func (r *resolver) knowsAll(edges []*edge) bool {
	return !slices.ContainsFunc(edges, func(e *edge) bool { return !r.knows(e) })
}

// lookUp returns an error only if the whole layout must stop. Any other is in the answer, as the package may not be needed.
func (r *resolver) lookUp(ctx context.Context, e *edge) (answer, error) {
	if e.err != nil {
		return answer{err: e.err}, nil
	}
	err := r.lookUpAll(ctx, []*edge{e})
	return r.answers[e.question()], err
}

// lookUpAll asks about edges at once, and then about the peers of what it found.
func (r *resolver) lookUpAll(ctx context.Context, edges []*edge) error {
	specs := map[question]spec{}
	for _, e := range edges {
		if !r.knows(e) {
			specs[e.question()] = e.spec
		}
	}
	switch {
	case len(specs) == 0:
		return nil
	case len(r.answers)+len(specs) > maxLookups:
		return errTooManyPackages
	}

	var mu sync.Mutex
	var peers []*edge
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(install.ParallelFetches)
	for q, s := range specs {
		group.Go(func() error {
			a := r.registry.answer(groupCtx, s, r.nodeVersion)
			if fetch.IsTransient(a.err) {
				return a.err // the others would each wait for their retries too
			}
			mu.Lock()
			defer mu.Unlock()
			r.answers[q] = a
			for name, wanted := range a.release.Manifest.PeerDependencies {
				peers = append(peers, newEdge(name, wanted))
			}
			return nil
		})
	}
	err := group.Wait()
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("resolving the dependencies was cut short: %w", ctx.Err())
	case err != nil:
		return err
	}
	return r.lookUpAll(ctx, peers)
}

func (r *resolver) lookups() []install.Lookup {
	var all []install.Lookup
	for q, a := range r.answers {
		all = append(all, install.Lookup{Name: q.name, Wanted: q.wanted, Digest: a.digest()})
	}
	slices.SortFunc(all, func(a, b install.Lookup) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Wanted, b.Wanted))
	})
	return all
}
