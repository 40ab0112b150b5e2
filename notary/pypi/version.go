package pypi

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A version is one of PEP 440. deps.dev/util/semver is not used, because it differs from pip on epochs, local versions and ===.
type version struct {
	text    string // as it was written
	epoch   int64
	release []int64
	// suffix is the kind of pre-release, its number, the post-release and the development release.
	// An absent one has the value that sorts it rightly.
	suffix [4]int64
	local  []string
}

const (
	sortsFirst = math.MinInt64
	sortsLast  = math.MaxInt64
)

var versionPattern = sync.OnceValue(func() *regexp.Regexp {
	const number = `(\d{1,18})`
	return regexp.MustCompile(`^v?(?:` + number + `!)?(\d{1,18}(?:\.\d{1,18})*)` +
		`(?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?` + number + `?)?` +
		`(-\d{1,18}|[-_.]?(?:post|rev|r)[-_.]?\d{0,18})?([-_.]?dev[-_.]?\d{0,18})?(?:\+([a-z0-9]+(?:[-_.][a-z0-9]+)*))?$`)
})

func parseVersion(text string) (version, bool) {
	text = strings.TrimSpace(text)
	m := versionPattern().FindStringSubmatch(strings.ToLower(text))
	if m == nil || len(text) > 100 {
		return version{}, false
	}
	number := func(part string) int64 {
		n, _ := strconv.ParseInt(strings.TrimLeft(part, "-_.postrevd"), 10, 64) // an omitted number is 0
		return n
	}
	v := version{text: text, epoch: number(m[1]), suffix: [4]int64{sortsLast, number(m[4]), sortsFirst, sortsLast}, local: strings.FieldsFunc(m[7], isSeparator)}
	for part := range strings.SplitSeq(m[2], ".") {
		v.release = append(v.release, number(part))
	}
	pre, post, dev := m[3], m[5], m[6]
	switch {
	case pre != "":
		v.suffix[0] = int64(min(pre[0], 'c')) // c, pre and preview all mean rc
	case dev != "" && post == "":
		v.suffix[0] = sortsFirst
	}
	if post != "" {
		v.suffix[2] = number(post)
	}
	if dev != "" {
		v.suffix[3] = number(dev)
	}
	return v, true
}

func isSeparator(r rune) bool { return r == '-' || r == '_' || r == '.' }

func (v version) isPrerelease() bool  { return v.suffix[0] != sortsLast || v.suffix[3] != sortsLast }
func (v version) isPostRelease() bool { return v.suffix[2] != sortsFirst }

func (v version) compare(w version) int {
	return cmp.Or(v.comparePublic(w), slices.CompareFunc(v.local, w.local, compareLocal))
}

func (v version) comparePublic(w version) int {
	return cmp.Or(v.compareRelease(w, max(len(v.release), len(w.release))), slices.Compare(v.suffix[:], w.suffix[:]))
}

// compareRelease compares the epochs, and the first n numbers of the releases.
func (v version) compareRelease(w version, n int) int {
	order := cmp.Compare(v.epoch, w.epoch)
	for i := 0; i < n && order == 0; i++ {
		order = cmp.Compare(v.number(i), w.number(i))
	}
	return order
}

func (v version) number(i int) int64 {
	if i >= len(v.release) {
		return 0
	}
	return v.release[i]
}

// compareLocal sorts numbers after words.
func compareLocal(a, b string) int {
	value := func(part string) int64 {
		if n, err := strconv.ParseInt(part, 10, 64); err == nil {
			return n
		}
		return -1
	}
	if x, y := value(a), value(b); x >= 0 || y >= 0 {
		return cmp.Compare(x, y)
	}
	return strings.Compare(a, b)
}

// A specifier is one condition on a version, such as >=1.0.
type specifier struct {
	operator string
	version
	wildcard bool
}

// operators has each before its prefixes.
var operators = []string{"===", "==", "!=", "~=", "<=", ">=", "<", ">"}

func parseSpecifier(text string) (specifier, bool) {
	text = strings.TrimSpace(text)
	i := slices.IndexFunc(operators, func(operator string) bool { return strings.HasPrefix(text, operator) })
	if i < 0 {
		return specifier{}, false
	}
	s := specifier{operator: operators[i]}
	text, s.wildcard = strings.CutSuffix(text[len(s.operator):], ".*")
	var ok bool
	s.version, ok = parseVersion(text)
	return s, ok && (s.operator != "~=" || len(s.release) > 1)
}

func (s specifier) allows(v version) bool {
	order := v.comparePublic(s.version)
	sameRelease := v.compareRelease(s.version, max(len(v.release), len(s.release))) == 0
	switch s.operator {
	case "===":
		return !s.wildcard && strings.EqualFold(v.text, s.text)
	case "==", "!=":
		equal := order == 0 && (len(s.local) == 0 || v.compare(s.version) == 0)
		if s.wildcard {
			equal = v.compareRelease(s.version, len(s.release)) == 0
		}
		return equal == (s.operator == "==")
	case "~=":
		return order >= 0 && v.compareRelease(s.version, len(s.release)-1) == 0
	case "<=":
		return order <= 0
	case ">=":
		return order >= 0
	case "<":
		return order < 0 && (!sameRelease || !v.isPrerelease() || s.isPrerelease())
	}
	return order > 0 && (!sameRelease || !v.isPostRelease() || s.isPostRelease())
}

// specifiers must all hold.
type specifiers []specifier

func parseSpecifiers(text string) (all specifiers, _ error) {
	for part := range strings.SplitSeq(text, ",") {
		if s, ok := parseSpecifier(part); ok {
			all = append(all, s)
		} else if strings.TrimSpace(part) != "" {
			return nil, fmt.Errorf("%.100q is not a version specifier, such as ==1.2.3 or >=1,<2", strings.TrimSpace(part))
		}
	}
	return all, nil
}

func (all specifiers) allow(v version) bool {
	return !slices.ContainsFunc(all, func(s specifier) bool { return !s.allows(v) })
}

// exact returns the one version that they allow, if they name one.
func (all specifiers) exact() (version, bool) {
	for _, s := range all {
		if strings.HasPrefix(s.operator, "==") && !s.wildcard {
			return s.version, true
		}
	}
	return version{}, false
}

func (all specifiers) namePrerelease() bool {
	return slices.ContainsFunc(all, func(s specifier) bool { return s.operator != "!=" && s.isPrerelease() })
}

// String is the same for any order of the specifiers.
func (all specifiers) String() string {
	var parts []string
	for _, s := range all {
		part := s.operator + s.text
		if s.wildcard {
			part += ".*"
		}
		parts = append(parts, part)
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), ",")
}

func exactly(v version) specifiers { return specifiers{{operator: "==", version: v}} }
