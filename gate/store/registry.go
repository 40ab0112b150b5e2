package store

import (
	"maps"
	"slices"
	"time"
)

const (
	// registryLifetime outlasts every record of an endpoint that is no longer served.
	registryLifetime = 48 * time.Hour
	registryRenewal  = time.Hour
)

// A registry says which endpoint owns each space: the name under which a set of
// idempotency records is stored. A space is named after its first owner, which is
// where the first release looks for it, and keeps that name when its owner is renamed.
type registry map[string]spaceOwner

type spaceOwner struct {
	// Name is empty once another space's owner has taken it.
	Name     string `json:"name"`
	Identity string `json:"identity"`
	// Served is roughly when a replica last had the endpoint, in Unix seconds.
	Served int64 `json:"served"`
}

// assign returns the space of each endpoint in a config, and records that. No two get the same.
func (r registry) assign(config []*Namespace, now time.Time) []string {
	spaces := make([]string, len(config))
	// The identity outranks the name, since names can be swapped or reused.
	for _, find := range []func(*Namespace) string{r.byIdentity, spaceInUse, r.byName} {
		for i, n := range config {
			if space := find(n); spaces[i] == "" && !slices.Contains(spaces, space) {
				spaces[i] = space
			}
		}
	}
	for i, n := range config {
		if spaces[i] == "" {
			spaces[i] = r.newSpace(n, spaces)
		}
		r.record(spaces[i], n, now)
	}
	maps.DeleteFunc(r, func(_ string, o spaceOwner) bool { return now.Sub(time.Unix(o.Served, 0)) > registryLifetime })
	return spaces
}

func (r registry) byIdentity(n *Namespace) string {
	return r.find(func(o spaceOwner) bool { return o.Identity == n.identity })
}

func (r registry) byName(n *Namespace) string {
	return r.find(func(o spaceOwner) bool { return o.Name == n.endpoint })
}

// spaceInUse keeps a replica in its space when others have moved on to later configs.
func spaceInUse(n *Namespace) string {
	if space := n.space.Load(); space != nil {
		return *space
	}
	return ""
}

func (r registry) find(match func(spaceOwner) bool) string {
	for space, owner := range r {
		if match(owner) {
			return space
		}
	}
	return ""
}

// newSpace adds to the name if that is taken. No endpoint's name has a tilde.
func (r registry) newSpace(n *Namespace, assigned []string) string {
	for space := n.endpoint; ; space += "~" + n.identity[:8] {
		if _, taken := r[space]; !taken && !slices.Contains(assigned, space) {
			return space
		}
	}
}

// record changes a space's owner only for an endpoint that is new to this replica.
// Otherwise replicas with different configs would undo each other's changes.
func (r registry) record(space string, n *Namespace, now time.Time) {
	owner, known := r[space]
	if !known || spaceInUse(n) == "" {
		if other := r.byName(n); other != "" {
			r[other] = spaceOwner{Identity: r[other].Identity, Served: r[other].Served}
		}
		owner.Name, owner.Identity = n.endpoint, n.identity
	}
	if now.Sub(time.Unix(owner.Served, 0)) > registryRenewal {
		owner.Served = now.Unix()
	}
	r[space] = owner
}
