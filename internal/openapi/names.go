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

// maxName is the longest name of a tool or an argument that every host accepts.
const maxName = 64

var (
	unportable = regexp.MustCompile(`_*[^\w-]+_*`)
	accent     = regexp.MustCompile(`\p{Mn}`)
)

// portable spells a name in the characters that every host accepts. It is empty
// if none is left.
func portable(name string) string {
	if !unportable.MatchString(name) {
		return name
	}
	name = accent.ReplaceAllString(norm.NFKD.String(name), "")
	return strings.Trim(unportable.ReplaceAllString(name, "_"), "_")
}

// withDigest shortens a name to fit, and appends a digest of identity to keep it unique.
func withDigest(name, identity string) string {
	return fmt.Sprintf("%.*s_%.4x", maxName-9, name, sha256.Sum256([]byte(identity)))
}

// nameTools derives each name from its own operation, so that it survives
// changes to the others. If several would get the same name, all get a digest,
// so that a new operation never receives calls that were meant for an old one.
func nameTools(all []*operation) {
	count := map[string]int{}
	for _, o := range all {
		o.name = cmp.Or(portable(o.id), portable(strings.ToLower(o.method)+" "+placeholder.ReplaceAllString(o.path, "/by_$1")))
		// Some hosts require a leading letter. ping and initialize are MCP methods.
		if o.name == "" || strings.ContainsAny(o.name[:1], "-0123456789") || o.name == "ping" || o.name == "initialize" {
			o.name = "api_" + o.name
		}
		if len(o.name) > maxName {
			o.name = withDigest(o.name, o.name)
		}
		count[o.name]++
	}
	for _, o := range all {
		if count[o.name] > 1 {
			o.name = withDigest(o.name, o.route())
		}
	}
}

// nameArguments gives each argument a portable name that differs from the
// others, and from the gateway's own, in more than letter case.
func nameArguments(all []*argument) {
	taken := map[string]bool{"idempotencykey": true, "_meta": true}
	claim := func(a *argument, name string) {
		if len(name) > maxName {
			name = withDigest(name, name)
		}
		if a.name == "" && name != "" && !taken[strings.ToLower(name)] {
			a.name, taken[strings.ToLower(name)] = name, true
		}
	}
	// Original names are assigned first, so that a generated name never displaces one.
	ranked := slices.SortedStableFunc(slices.Values(all), func(a, b *argument) int {
		return cmp.Or(cmp.Compare(slices.Index(locations, a.location), slices.Index(locations, b.location)), cmp.Compare(a.apiName, b.apiName))
	})
	for _, a := range ranked {
		if portable(a.apiName) == a.apiName {
			claim(a, a.apiName)
		}
	}
	for _, a := range ranked {
		claim(a, portable(a.apiName))
	}
	for _, a := range ranked {
		if portable(a.apiName) == "" { // the name is not in Latin letters, so keep it in the description
			claim(a, withDigest(string(a.location), a.apiName))
			a.schema = &schema{a.schema.shape, strings.TrimSuffix(a.apiName+": "+a.schema.description, ": "), a.schema.nullable}
		}
		qualified := string(a.location) + "_" + portable(a.apiName)
		claim(a, qualified)
		claim(a, withDigest(qualified, a.apiName))
	}
}
