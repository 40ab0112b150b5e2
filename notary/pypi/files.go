package pypi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/html"

	"mcpgate/internal/pip"
	"mcpgate/notary/install"
)

// A fileName is what the name of a wheel or a source distribution says.
type fileName struct {
	text    string
	project string // normalized
	version version
	// Only a wheel has these.
	build, python, abi, platform string
}

func (n fileName) isWheel() bool { return n.platform != "" }

// id names the release in a record.
func (n fileName) id() string { return n.project + "@" + n.version.text }

// parseFileName needs the project, because an old source distribution has hyphens in both its name and its version.
func parseFileName(text, project string) (n fileName, ok bool) {
	n = fileName{text: text, project: project}
	if len(text) > 255 {
		return n, false
	}
	if stem, isWheel := strings.CutSuffix(text, ".whl"); isWheel {
		parts := strings.Split(stem, "-")
		if len(parts) == 6 {
			n.build, parts = parts[2], slices.Delete(parts, 2, 3)
		}
		if len(parts) != 5 || pip.Normalize(parts[0]) != project {
			return n, false
		}
		n.python, n.abi, n.platform = parts[2], parts[3], parts[4]
		n.version, ok = parseVersion(strings.ReplaceAll(parts[1], "_", "-"))
		return n, ok && n.isWheel()
	}
	for _, extension := range []string{".tar.gz", ".tgz", ".zip"} {
		stem, isSource := strings.CutSuffix(text, extension)
		for i, c := range stem {
			if isSource && c == '-' && pip.Normalize(stem[:i]) == project {
				n.version, ok = parseVersion(stem[i+1:])
				return n, ok
			}
		}
	}
	return n, false
}

// A file is one that an index lists.
type file struct {
	fileName
	source         *source
	url            string
	integrity      string
	requiresPython string
	yanked         bool
	// hasMetadata is set if the index serves the wheel's METADATA beside it (PEP 658).
	hasMetadata bool
}

// A listing is a file as the JSON of PEP 691 gives it.
type listing struct {
	Name           string            `json:"filename"`
	URL            string            `json:"url"`
	Hashes         map[string]string `json:"hashes"`
	RequiresPython string            `json:"requires-python"`
	Yanked         presence          `json:"yanked"`
	Metadata       presence          `json:"core-metadata"`
}

// A presence is a member that is either false, or true or a detail.
type presence bool

func (p *presence) UnmarshalJSON(value []byte) error {
	*p = presence(!slices.Contains([]string{"false", "null", `""`}, string(value)))
	return nil
}

// parsePage reads a project's page, in JSON or in HTML, and leaves out what is no wheel or source distribution of the project.
func parsePage(page []byte, location *url.URL, project string) (files []file, _ error) {
	var listed struct {
		Files []listing `json:"files"`
	}
	if !bytes.HasPrefix(bytes.TrimSpace(page), []byte("{")) {
		listed.Files, location = parseHTML(page, location)
	} else if json.Unmarshal(page, &listed, jsontext.AllowDuplicateNames(true)) != nil {
		return nil, errors.New("the response is not a project's page")
	}
	for _, l := range listed.Files {
		u, err := location.Parse(l.URL)
		if err != nil {
			continue
		}
		if algorithm, digest, ok := strings.Cut(u.Fragment, "="); ok && len(l.Hashes) == 0 {
			l.Hashes = map[string]string{algorithm: digest}
		}
		u.Fragment = ""
		if name, ok := parseFileName(cmp.Or(l.Name, path.Base(u.Path)), project); ok {
			files = append(files, file{
				fileName: name, url: u.String(), integrity: integrityOf(l.Hashes), requiresPython: l.RequiresPython,
				yanked: bool(l.Yanked), hasMetadata: bool(l.Metadata) && name.isWheel(),
			})
		}
	}
	return files, nil
}

// parseHTML reads the links of PEP 503, and the URL that they are relative to.
func parseHTML(page []byte, location *url.URL) (links []listing, base *url.URL) {
	tokens := html.NewTokenizer(bytes.NewReader(page))
	for kind := tokens.Next(); kind != html.ErrorToken; kind = tokens.Next() {
		tag := tokens.Token()
		var l listing
		for _, attribute := range tag.Attr {
			switch attribute.Key {
			case "href":
				l.URL = attribute.Val
			case "data-requires-python":
				l.RequiresPython = attribute.Val
			case "data-yanked":
				l.Yanked = true
			case "data-core-metadata", "data-dist-info-metadata":
				l.Metadata = attribute.Val != "false"
			}
		}
		switch {
		case l.URL == "":
		case tag.Data == "a":
			links = append(links, l)
		case tag.Data == "base" && base == nil:
			base, _ = location.Parse(l.URL)
		}
	}
	return links, cmp.Or(base, location)
}

// integrityOf picks one of a file's hashes: the kind that nearly all indexes and lock files share, if it is there.
func integrityOf(hashes map[string]string) string {
	for _, algorithm := range []string{"sha256", "sha512", "sha384"} {
		if integrity := install.Integrity(algorithm, hashes[algorithm]); integrity != "" {
			return integrity
		}
	}
	return ""
}

// usable returns the files that the target can install, the best first: by version, then wheels by their tags and builds, then sources.
func (t *target) usable(files []file) []file {
	files = slices.DeleteFunc(slices.Clone(files), func(f file) bool {
		return f.isWheel() && t.rank(f.fileName) == 0 || !t.meets(f.requiresPython)
	})
	slices.Reverse(files) // of two equal files, pip takes the later
	slices.SortStableFunc(files, func(a, b file) int {
		if order := b.version.compare(a.version); order != 0 {
			return order
		}
		return cmp.Or(t.rank(b.fileName)-t.rank(a.fileName), buildNumber(b.build)-buildNumber(a.build), cmp.Compare(b.build, a.build))
	})
	return files
}

func buildNumber(build string) (number int) {
	_, _ = fmt.Sscanf(build, "%9d", &number) // most wheels have none
	return number
}

// candidates returns the best of the usable files for each version that pip would consider, the best first.
func candidates(usable []file, versions specifiers) []file {
	matching := slices.DeleteFunc(slices.Clone(usable), func(f file) bool { return !versions.allow(f.version) })
	if !versions.namePrerelease() {
		matching = avoid(matching, func(f file) bool { return f.version.isPrerelease() })
	}
	isYanked := func(f file) bool { return f.yanked }
	if _, pinned := versions.exact(); pinned {
		matching = avoid(matching, isYanked)
	} else {
		matching = slices.DeleteFunc(matching, isYanked)
	}
	return slices.CompactFunc(matching, func(a, b file) bool { return a.version.compare(b.version) == 0 })
}

// avoid leaves out the unwanted files, unless there are no others.
func avoid(files []file, unwanted func(file) bool) []file {
	if others := slices.DeleteFunc(slices.Clone(files), unwanted); len(others) > 0 {
		return others
	}
	return files
}
