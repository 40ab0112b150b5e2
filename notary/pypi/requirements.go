package pypi

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mcpgate/internal/bom"
	"mcpgate/internal/pip"
	"mcpgate/notary/install"
	"mcpgate/sandbox/runner"
)

const howToLock = "write the file with pip-compile --generate-hashes, uv export or poetry export"

// ignoredOptions do not change which bytes a hash stands for.
var ignoredOptions = strings.Fields(`-i --index-url --extra-index-url --no-index -f --find-links --trusted-host
	-c --constraint --pre --prefer-binary --require-hashes --use-feature`)

var (
	commentPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(^|\s)#`) })
	optionsPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\s--[a-z]`) })
	optionPattern  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(--[\w-]+|-\w)[\s=]*(.*)`) })
	hashPattern    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`--hash[\s=]+["']?(sha256|sha384|sha512):(\w+)`) })
)

// ReadRequirements returns the pins of a requirements.txt with hashes, and of the files that it includes, whose markers hold on the runner.
// No pin is direct unless the file has "# via" comments.
func ReadRequirements(path string, info runner.Info) ([]install.Pin, error) {
	r := requirementsReader{target: newTarget(info), read: map[string]bool{}}
	if err := r.readFile(path); err != nil {
		return nil, err
	}
	isAnnotated := slices.ContainsFunc(r.entries, func(e entry) bool { return len(e.via) > 0 })
	var pins []install.Pin
	for _, e := range r.entries {
		// What is not a package of the file is the project, or its list of requirements.
		e.Direct = isAnnotated && (len(e.via) == 0 || slices.ContainsFunc(e.via, func(via string) bool {
			return !strings.HasPrefix(via, "-c ") && !slices.Contains(r.names, pip.Normalize(via))
		}))
		switch i := slices.IndexFunc(pins, func(p install.Pin) bool { return p.Name == e.Name }); {
		case i < 0:
			pins = append(pins, e.Pin)
		case pins[i].Version != e.Version:
			return nil, fmt.Errorf("%s pins %s at both %s and %s", path, e.Name, pins[i].Version, e.Version)
		default:
			pins[i].Direct = pins[i].Direct || e.Direct
		}
	}
	return pins, nil
}

type requirementsReader struct {
	*target
	read    map[string]bool // the files
	entries []entry
	names   []string // also of the packages for other platforms
}

type entry struct {
	install.Pin
	via []string
}

// A logicalLine has its continuations joined, and the comments on it and below it.
type logicalLine struct {
	number   int
	text     string
	comments []string
}

func logicalLines(text string) (lines []logicalLine) {
	continued := false
	for i, line := range strings.Split(text, "\n") {
		var comments []string
		if at := commentPattern().FindStringIndex(line); at != nil {
			line, comments = line[:at[0]], []string{strings.TrimSpace(line[at[1]:])}
		}
		line, continues := strings.CutSuffix(strings.TrimRight(line, " \t\r"), `\`)
		if !continued && strings.TrimSpace(line) != "" || len(lines) == 0 {
			lines = append(lines, logicalLine{number: i + 1})
		}
		if len(comments) == 0 && line == "" {
			comments = []string{""} // a blank line ends a list of names
		}
		current := &lines[len(lines)-1]
		current.text, current.comments, continued = current.text+line, append(current.comments, comments...), continues
	}
	return lines
}

// via reads "# via a, b", or "# via" with a name on each line below it.
func (l logicalLine) via() (names []string) {
	for i, comment := range l.comments {
		if list, ok := strings.CutPrefix(comment, "via "); ok {
			return strings.Split(list, ", ")
		}
		if comment == "via" {
			names = l.comments[i+1:]
			if end := slices.Index(names, ""); end >= 0 {
				names = names[:end]
			}
		}
	}
	return names
}

func (r *requirementsReader) readFile(path string) error {
	if r.read[filepath.Clean(path)] {
		return nil
	}
	r.read[filepath.Clean(path)] = true
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for _, line := range logicalLines(string(bom.Decode(data))) {
		from := len(r.entries)
		if err := r.readLine(line, filepath.Dir(path)); err != nil {
			return fmt.Errorf("%s:%d: %w", path, line.number, err)
		}
		for i := range r.entries[from:] { // an included file's pins are shown at the line that includes it
			r.entries[from+i].Line = line.number
		}
	}
	return nil
}

func (r *requirementsReader) readLine(line logicalLine, dir string) error {
	text := strings.TrimSpace(line.text)
	if option := optionPattern().FindStringSubmatch(text); option != nil {
		switch name, value := option[1], strings.Trim(option[2], `"'`); {
		case name == "-r" || name == "--requirement":
			if strings.Contains(value, "://") {
				return errors.New("a file is included by its URL, which is not followed; save it beside this one")
			}
			if !filepath.IsAbs(value) {
				value = filepath.Join(dir, value)
			}
			return r.readFile(value)
		case name == "-e" || name == "--editable":
			text = value
		case slices.Contains(ignoredOptions, name) || name == "--only-binary":
			return nil
		case name == "--hash":
			return errors.New(`this hash belongs to no package; end the line above with \`)
		default:
			return fmt.Errorf("the option %.100s is not supported; remove it", name)
		}
	}
	if text == "" || isProjectFolder(text, dir) {
		return nil
	}
	return r.readRequirement(text, line.via())
}

// isProjectFolder reports whether a line installs the project's own code, as the "-e ." of uv export does.
func isProjectFolder(text, dir string) bool {
	folder, _, _ := strings.Cut(strings.Fields(text)[0], "[")
	info, err := os.Stat(filepath.Join(dir, folder))
	return (folder == "." || strings.Contains(folder, "/")) && filepath.IsLocal(folder) && err == nil && info.IsDir()
}

// notFromIndex is the pin of a package that the installer would take from a repository, a URL or a folder.
func notFromIndex(name string) (pin install.Pin) {
	pin.Name = pip.Normalize(name)
	pin.Flaw = install.Flaw{Code: install.UnsupportedSource, Reason: "It comes from a repository, a URL or a folder outside the project, which the notary does not follow."}
	return pin
}

func (r *requirementsReader) readRequirement(text string, via []string) error {
	var digests []string
	if at := optionsPattern().FindStringIndex(text); at != nil {
		for _, hash := range hashPattern().FindAllStringSubmatch(text[at[0]:], -1) {
			digests = append(digests, install.Integrity(hash[1], hash[2]))
		}
		text = text[:at[0]]
	}
	required, err := parseRequirement(text)
	if err != nil && strings.Contains(text, "/") { // a bare URL or path, of which only the end is shown, as it may hold a token
		_, egg, _ := strings.Cut(text, "#egg=")
		r.entries = append(r.entries, entry{notFromIndex(cmp.Or(egg, baseName(text), "unnamed")), via})
		return nil
	}
	if err != nil {
		return err
	}
	r.names = append(r.names, required.name)
	if holds, err := r.holds(required.marker, selection{}); !holds {
		return err
	}
	v, pinned := required.versions.exact()
	if name, named := parseFileName(baseName(required.url), required.name); named {
		v, pinned = name.version, true
	}
	switch {
	case !pinned && required.url != "":
		r.entries = append(r.entries, entry{notFromIndex(required.name), via})
		return nil
	case !pinned:
		return fmt.Errorf("%s is not pinned with ==; %s", required.name, howToLock)
	case len(digests) == 0 || slices.Contains(digests, ""):
		return fmt.Errorf("%s has no valid --hash; %s", required.name, howToLock)
	}
	r.entries = append(r.entries, entry{install.Pin{Name: required.name, Version: v.text, Integrity: strings.Join(digests, " "), URL: required.url}, via})
	return nil
}
