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

	"github.com/pelletier/go-toml/v2"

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
	unfolded := strings.NewReplacer("\n ", " ", "\n\t", " ").Replace(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	var m metadata
	for line := range strings.Lines(unfolded) {
		key, value, isHeader := strings.Cut(line, ":")
		if !isHeader {
			break
		}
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

// isOf reports whether it describes the release that a file is named for.
func (m metadata) isOf(n fileName) bool {
	v, ok := parseVersion(m.version)
	return ok && m.name == n.project && v.compare(n.version) == 0
}

// contents is what an archive says of itself.
type contents struct {
	metadata
	commands []string
	// startupFiles are those of a wheel that Python runs whenever it starts.
	startupFiles   []string
	build          *buildSystem // nil for a wheel
	hasPackageJSON bool
}

// A buildSystem is the table of that name in pyproject.toml.
type buildSystem struct {
	Requires    []string `toml:"requires"`
	Backend     string   `toml:"build-backend"`
	BackendPath []string `toml:"backend-path"`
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
	var c contents
	texts, left := map[string]string{}, int64(maxMetadataBytes)
	isZip, err := walk(file, func(name string, content io.Reader) error {
		top, rest, _ := strings.Cut(name, "/")
		switch base := path.Base(name); {
		case name == "package.json":
			c.hasPackageJSON = true
		case startupFile().MatchString(name):
			c.startupFiles = append(c.startupFiles, name)
		case strings.HasSuffix(top, ".data") && rest == "scripts/"+base:
			head, _ := io.ReadAll(io.LimitReader(content, 4)) // the scan reports a broken file
			if bytes.HasPrefix(head, []byte("#!")) || string(head) == "\x7fELF" {
				c.commands = append(c.commands, base)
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
	c.commands = slices.DeleteFunc(c.commands, func(name string) bool { return strings.Contains(name, "/") })
	slices.Sort(c.commands)
	c.commands = slices.Compact(c.commands)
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
	var pyproject struct {
		Build   buildSystem `toml:"build-system"`
		Project struct {
			Name, Version string
			Dependencies  []string
			Scripts       map[string]string
			GUIScripts    map[string]string `toml:"gui-scripts"`
		}
		Tool struct {
			Poetry struct{ Scripts map[string]any }
		}
	}
	if err := toml.Unmarshal([]byte(texts["pyproject.toml"]), &pyproject); err != nil {
		return fmt.Errorf("its pyproject.toml cannot be read: %.200s", err.Error())
	}
	if texts["pyproject.toml"]+texts["setup.py"] == "" {
		return install.ErrNoManifest
	}
	project := pyproject.Project
	c.metadata, c.startupFiles = parseMetadata(texts["PKG-INFO"]), nil
	c.name, c.version = cmp.Or(c.name, pip.Normalize(project.Name)), cmp.Or(c.version, project.Version)
	c.commands = slices.Concat(slices.Collect(maps.Keys(project.Scripts)), slices.Collect(maps.Keys(project.GUIScripts)),
		slices.Collect(maps.Keys(pyproject.Tool.Poetry.Scripts)))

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
	for line := range strings.Lines(text) {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == '#':
		case line[0] == '[':
			section = strings.Trim(line, "[]")
		default:
			visit(section, line)
		}
	}
}

func (c *contents) addEntryPoints(text string) {
	eachSectionLine(text, func(section, line string) {
		if name, _, ok := strings.Cut(line, "="); ok && (section == "console_scripts" || section == "gui_scripts") {
			c.commands = append(c.commands, strings.TrimSpace(name))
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
