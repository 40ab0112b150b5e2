package openapi

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// maxName is the longest name of a tool or an argument that every host takes.
const maxName = 64

var (
	unportable = regexp.MustCompile(`_*[^\w-]+_*`)
	accent     = regexp.MustCompile(`\p{Mn}`)
)

// portable spells a name in the characters that every host takes. It is empty
// if none is left.
func portable(name string) string {
	if !unportable.MatchString(name) {
		return name
	}
	name = accent.ReplaceAllString(norm.NFKD.String(name), "")
	return strings.Trim(unportable.ReplaceAllString(name, "_"), "_")
}

// marked ends a name with a digest, so that it fits and stays apart from its like.
func marked(name, identity string) string {
	return fmt.Sprintf("%.*s_%.4x", maxName-9, name, sha256.Sum256([]byte(identity)))
}

// nameTools derives each name from its own operation, so that it outlasts
// changes to the rest. Operations that want one name all go without it: a
// newcomer must not inherit the calls that were meant for another.
func nameTools(all []*operation) {
	wanted := map[string]int{}
	for _, o := range all {
		o.name = cmp.Or(portable(o.id), portable(strings.ToLower(o.method)+" "+placeholder.ReplaceAllString(o.path, "/by_$1")))
		// Some hosts want a letter first, and the other two are methods of MCP.
		if o.name == "" || strings.ContainsAny(o.name[:1], "-0123456789") || o.name == "ping" || o.name == "initialize" {
			o.name = "api_" + o.name
		}
		if len(o.name) > maxName {
			o.name = marked(o.name, o.name)
		}
		wanted[o.name]++
	}
	for _, o := range all {
		if wanted[o.name] > 1 {
			o.name = marked(o.name, o.route())
		}
	}
}

// nameArguments gives each argument a portable name that differs from the
// others, and from the gateway's own, in more than letter case.
func nameArguments(all []*argument) {
	taken := map[string]bool{"idempotencykey": true, "_meta": true}
	claim := func(a *argument, name string) {
		if len(name) > maxName {
			name = marked(name, name)
		}
		if a.name == "" && name != "" && !taken[strings.ToLower(name)] {
			a.name, taken[strings.ToLower(name)] = name, true
		}
	}
	// Each round is over before the next, so no made-up name displaces a real one.
	ranked := slices.SortedStableFunc(slices.Values(all), func(a, b *argument) int {
		return cmp.Or(cmp.Compare(slices.Index(places, a.place), slices.Index(places, b.place)), cmp.Compare(a.wire, b.wire))
	})
	for _, a := range ranked {
		if portable(a.wire) == a.wire {
			claim(a, a.wire)
		}
	}
	for _, a := range ranked {
		claim(a, portable(a.wire))
	}
	for _, a := range ranked {
		if portable(a.wire) == "" { // it is in another script, and now only a description can say what it means
			claim(a, marked(string(a.place), a.wire))
			a.schema = &schema{a.schema.form, strings.TrimSuffix(a.wire+": "+a.schema.description, ": "), a.schema.nullable}
		}
		qualified := string(a.place) + "_" + portable(a.wire)
		claim(a, qualified)
		claim(a, marked(qualified, a.wire))
	}
}
