package wheels

import (
	"fmt"
	"regexp"
	"sync"
)

const (
	maxRequirementBytes = 200
	nameSyntax          = `[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?`
)

var namePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + nameSyntax + `$`) })

// requirementPattern is PEP 508 without URLs and markers.
var requirementPattern = sync.OnceValue(func() *regexp.Regexp {
	const (
		extras    = `\[ *` + nameSyntax + `(?: *, *` + nameSyntax + `)* *\]`
		specifier = `(?:[<>]=?|[=!~]=) *v?[0-9][A-Za-z0-9.*+!_-]*`
		versions  = specifier + `(?: *, *` + specifier + `)*`
	)
	return regexp.MustCompile(`^ *` + nameSyntax + ` *(?:` + extras + `)? *(?:` + versions + `|\( *` + versions + ` *\))? *$`)
})

// archivePattern matches the endings for which pip takes a requirement as a file's name.
var archivePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)\.(whl|zip|tar|tgz|tbz|txz|tlz|tar\.(gz|bz2|xz|lz|lzma)) *(\[.*)?$`)
})

// CheckRequirement accepts a package's name with extras and version specifiers, and nothing else.
func CheckRequirement(text string) error {
	if len(text) > maxRequirementBytes {
		return fmt.Errorf("a requirement has at most %d bytes", maxRequirementBytes)
	}
	if !requirementPattern().MatchString(text) || archivePattern().MatchString(text) {
		return fmt.Errorf(`%q is not a requirement; give one package's name, with extras and versions if you need them, `+
			`such as "requests[socks]>=2,<3", and no URL, file, marker or option`, text)
	}
	return nil
}
