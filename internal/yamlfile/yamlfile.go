// Package yamlfile reads a hand-written YAML or JSON file, and collects all of
// its mistakes with their line numbers.
//
// [Parse] gives a tree of nodes, and [File.Validate] checks its structure. The
// caller then walks the tree whatever the outcome, adds the mistakes that no
// schema can see with [Node.Mistakef], and ends with [File.Err].
package yamlfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/printable"
)

// A Mistake is one thing to correct in a file.
type Mistake struct {
	File    string
	Line    int
	Message string
}

func (m Mistake) String() string { return fmt.Sprintf("%s:%d: %s", m.File, m.Line, m.Message) }

// Mistakes is an error that prints one mistake on each line.
type Mistakes []Mistake

func (m Mistakes) Error() string {
	lines := make([]string, len(m))
	for i, mistake := range m {
		lines[i] = mistake.String()
	}
	return strings.Join(lines, "\n")
}

// A File is a parsed file and the mistakes found in it so far.
type File struct {
	Name string
	// Root is nil if the file could not be parsed.
	Root *Node

	mistakes Mistakes
}

var lineBreaks = strings.NewReplacer("\n", `\n`, "\r", `\r`)

func (f *File) mistakef(line int, format string, args ...any) {
	// A message may quote the file, and is printed on a terminal.
	message := printable.Escape(lineBreaks.Replace(fmt.Sprintf(format, args...)))
	f.mistakes = append(f.mistakes, Mistake{f.Name, line, message})
}

// Mistakes returns the file's mistakes in the order of their lines.
func (f *File) Mistakes() Mistakes {
	slices.SortFunc(f.mistakes, func(a, b Mistake) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
	// A mistake under an anchor is found again at each alias.
	f.mistakes = slices.Compact(f.mistakes)
	return slices.Clone(f.mistakes)
}

// Err returns the file's [Mistakes], or nil if it has none.
func (f *File) Err() error {
	if len(f.mistakes) == 0 {
		return nil
	}
	return f.Mistakes()
}
