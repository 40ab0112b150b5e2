package pypi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mcpgate/internal/archive"
	"mcpgate/internal/pip"
	"mcpgate/notary/fetch"
	"mcpgate/notary/install"
)

// maxMetadataBytes bounds each file that describes a package, and all of them together. METADATA holds the README too.
const maxMetadataBytes = 16 << 20

// metadata is the part of a METADATA or PKG-INFO file that decides an installation.
type metadata struct {
	name, version  string
	requiresPython string
	requires       []string
}

// parseMetadata reads headers as Python's email package does, which forgives more than net/mail.
func parseMetadata(text string) metadata {
	headers, _, _ := strings.Cut(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n\n")
	var m metadata
	for line := range strings.Lines(strings.NewReplacer("\n ", " ", "\n\t", " ").Replace(headers)) {
		key, value, _ := strings.Cut(line, ":")
		value = strings.Clone(strings.TrimSpace(value)) // so that the README is not kept with it
		switch strings.ToLower(key) {
		case "name":
			m.name = cmp.Or(m.name, pip.Normalize(value))
		case "version":
			m.version = cmp.Or(m.version, value)
		case "requires-python":
			m.requiresPython = cmp.Or(m.requiresPython, value)
		case "requires-dist":
			m.requires = append(m.requires, value)
		}
	}
	return m
}

func (m metadata) equal(other metadata) bool {
	return m.name == other.name && m.version == other.version && m.requiresPython == other.requiresPython && slices.Equal(m.requires, other.requires)
}

// contents is what an archive says of itself.
type contents struct {
	metadata
	commands map[string]string // the entry point of each, if it has one
	// startupFiles are those of a wheel that Python runs whenever it starts.
	startupFiles []string
	build        *buildSystem // nil for a wheel
	// These say what else it could be installed as.
	hasPackageJSON, hasBuildFile bool
}

// isOf reports whether the archive is the release, and the kind of file, that its name says.
func (c *contents) isOf(n fileName) bool {
	v, ok := parseVersion(c.version)
	// pip goes by the name, and would build a wheel that is not named as one.
	rightKind := n.isWheel() == (c.build == nil) || c.build == nil && !c.hasBuildFile
	return ok && c.name == n.project && v.compare(n.version) == 0 && rightKind
}

// A pyproject is what is needed of a pyproject.toml.
type pyproject struct {
	Build   buildSystem `json:"build-system"`
	Project struct {
		Name         string         `json:"name"`
		Version      string         `json:"version"`
		Dependencies []string       `json:"dependencies"`
		Scripts      map[string]any `json:"scripts"`
		GUIScripts   map[string]any `json:"gui-scripts"`
	} `json:"project"`
	Tool struct {
		Poetry struct {
			Scripts map[string]any `json:"scripts"`
		} `json:"poetry"`
	} `json:"tool"`
}

// A buildSystem is the table of that name in pyproject.toml.
type buildSystem struct {
	Requires    []string `json:"requires"`
	Backend     string   `json:"build-backend"`
	BackendPath []string `json:"backend-path"`
}

// walk visits the files of a zip under their whole names, and those of a tarball without their top folder.
func walk(file fetch.File, visit func(name string, content io.Reader) error) (isZip bool, _ error) {
	f, err := os.Open(file.Path)
	if err != nil {
		return false, install.ErrUnreadable
	}
	defer f.Close()
	magic := make([]byte, 2)
	if _, err := f.ReadAt(magic, 0); err == nil && string(magic) == "PK" {
		return true, archive.WalkZip(f, file.Size, archive.DefaultBudget(), visit)
	}
	return false, archive.Walk(f, archive.DefaultBudget(), visit)
}

var (
	// describing matches the files that are read whole, with or without a top folder.
	describing = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([^/]+\.dist-info/(METADATA|entry_points\.txt)|([^/]+/)?(PKG-INFO|pyproject\.toml|setup\.py|([^/]+/)?[^/]+\.egg-info/(requires|entry_points)\.txt))$`)
	})
	startupFile = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([^/]+\.data/(purelib|platlib|data/.*/site-packages)/)?([^/]+\.(pth|start)|sitecustomize[./].*)$`)
	})
	setupRequires = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\bsetup_requires\s*=\s*[\[(]((?:\s*(?:"[^"]*"|'[^']*')\s*,?)*)\s*[\])]`)
	})
)

// readContents reads a wheel or a source distribution. It returns [install.ErrNoManifest] for any other archive.
func readContents(file fetch.File) (*contents, error) {
	c := contents{commands: map[string]string{}}
	texts, left := map[string]string{}, int64(maxMetadataBytes)
	isZip, err := walk(file, func(name string, content io.Reader) error {
		top, rest, _ := strings.Cut(name, "/")
		base := path.Base(name)
		c.hasBuildFile = c.hasBuildFile || (base == "setup.py" || base == "pyproject.toml") && !strings.Contains(rest, "/")
		switch {
		case name == "package.json":
			c.hasPackageJSON = true
		case startupFile().MatchString(name):
			c.startupFiles = append(c.startupFiles, name)
		case strings.HasSuffix(top, ".data") && rest == "scripts/"+base:
			head, _ := io.ReadAll(io.LimitReader(content, 4)) // the scan reports a broken file
			if bytes.HasPrefix(head, []byte("#!")) || string(head) == "\x7fELF" {
				c.commands[base] = ""
			}
		case describing().MatchString(name):
			text, err := io.ReadAll(io.LimitReader(content, left+1))
			if left -= int64(len(text)); left < 0 {
				return errors.New("its metadata is larger than the limit")
			}
			texts[name] = string(text)
			return err
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if folders := foldersOf(texts, "*.dist-info/METADATA"); isZip && len(folders) > 0 {
		err = c.readWheel(texts, folders)
	} else if isZip {
		err = c.readSource(withoutTopFolder(texts))
	} else {
		err = c.readSource(texts)
	}
	if err != nil {
		return nil, err
	}
	if _, ok := parseVersion(c.version); !ok || !namePattern().MatchString(c.name) {
		return nil, install.ErrNoManifest
	}
	maps.DeleteFunc(c.commands, func(name, _ string) bool { return strings.Contains(name, "/") })
	return &c, nil
}

// foldersOf returns the folders of the files that match a pattern.
func foldersOf(texts map[string]string, pattern string) (folders []string) {
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if matches, _ := path.Match(pattern, name); matches {
			folders = append(folders, path.Dir(name))
		}
	}
	return folders
}

func withoutTopFolder(texts map[string]string) map[string]string {
	inner := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		_, rest, _ := strings.Cut(name, "/")
		inner[rest] = texts[name]
	}
	return inner
}

func (c *contents) readWheel(texts map[string]string, folders []string) error {
	if len(folders) > 1 {
		return errors.New("the wheel has more than one .dist-info folder")
	}
	c.metadata = parseMetadata(texts[folders[0]+"/METADATA"])
	c.addEntryPoints(texts[folders[0]+"/entry_points.txt"])
	return nil
}

// readSource gathers what a source distribution declares without running it. The build checks that this is all.
func (c *contents) readSource(texts map[string]string) error {
	const maxPyprojectBytes = 256 << 10 // which bounds how deep its tables nest
	if len(texts["pyproject.toml"]) > maxPyprojectBytes {
		return errors.New("its pyproject.toml is larger than the limit")
	}
	var pyproject pyproject
	if err := decodeTOML([]byte(texts["pyproject.toml"]), &pyproject); err != nil {
		return fmt.Errorf("its pyproject.toml cannot be read: %.200s", err.Error())
	}
	if texts["pyproject.toml"]+texts["setup.py"] == "" {
		return install.ErrNoManifest
	}
	project := pyproject.Project
	c.metadata, c.startupFiles = parseMetadata(texts["PKG-INFO"]), nil
	c.name, c.version = cmp.Or(c.name, pip.Normalize(project.Name)), cmp.Or(c.version, project.Version)
	for _, scripts := range []map[string]any{project.Scripts, project.GUIScripts, pyproject.Tool.Poetry.Scripts} {
		for name := range scripts {
			c.commands[name] = ""
		}
	}

	// Older releases of setuptools put the requirements here, and not in PKG-INFO.
	var eggRequires []string
	for _, folder := range slices.Compact(slices.Concat(foldersOf(texts, "*.egg-info/*.txt"), foldersOf(texts, "*/*.egg-info/*.txt"))) {
		if pip.Normalize(strings.TrimSuffix(path.Base(folder), ".egg-info")) == c.name {
			eggRequires = parseEggRequires(texts[folder+"/requires.txt"])
			c.addEntryPoints(texts[folder+"/entry_points.txt"])
		}
	}
	for _, requires := range [][]string{eggRequires, project.Dependencies} {
		if len(c.requires) == 0 {
			c.requires = requires
		}
	}

	c.build = &pyproject.Build
	if c.build.Requires == nil {
		c.build.Requires = []string{"setuptools>=40.8.0"}
	}
	c.build.Backend = cmp.Or(c.build.Backend, "setuptools.build_meta:__legacy__")
	if list := setupRequires().FindStringSubmatch(texts["setup.py"]); list != nil && strings.HasPrefix(c.build.Backend, "setuptools.") {
		for _, token := range markerToken().FindAllString(list[1], -1) {
			if token != "," {
				c.build.Requires = append(c.build.Requires, token[1:len(token)-1])
			}
		}
	}
	return nil
}

// eachSectionLine visits the lines of a file that has [sections].
func eachSectionLine(text string, visit func(section, line string)) {
	section := ""
	endsLine := func(r rune) bool { return strings.ContainsRune("\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029", r) } // as in Python
	for line := range strings.FieldsFuncSeq(text, endsLine) {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == '#':
		case line[0] == '[':
			section = strings.Trim(line, "[] \t")
		default:
			visit(section, line)
		}
	}
}

func (c *contents) addEntryPoints(text string) {
	eachSectionLine(text, func(section, line string) {
		if name, value, ok := strings.Cut(line, "="); ok && (section == "console_scripts" || section == "gui_scripts") {
			c.commands[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	})
}

// parseEggRequires turns the sections of a requires.txt, which are [extra:marker], into markers.
func parseEggRequires(text string) (requires []string) {
	eachSectionLine(text, func(section, line string) {
		switch extra, marker, _ := strings.Cut(section, ":"); {
		case extra != "" && marker != "":
			line += fmt.Sprintf(" ; (%s) and extra == %q", marker, extra)
		case extra != "":
			line += fmt.Sprintf(" ; extra == %q", extra)
		case marker != "":
			line += " ; " + marker
		}
		requires = append(requires, line)
	})
	return requires
}

// IsDistribution reports whether an archive from this URL is a wheel or a source distribution.
// One that npm could install too counts only if it is named as Python's are.
func IsDistribution(file fetch.File, location string) bool {
	name := baseName(location)
	c, err := readContents(file)
	if err != nil {
		return strings.HasSuffix(name, ".whl")
	}
	return !c.hasPackageJSON || c.build == nil || strings.HasSuffix(name, "-"+c.version+".tar.gz")
}
