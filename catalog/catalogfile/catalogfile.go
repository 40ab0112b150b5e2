// Package catalogfile loads a catalog from YAML or JSON in the format of
// docs/catalog.md, and reports each mistake with its line.
package catalogfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"mcpgate/catalog"
	"mcpgate/catalog/builtin"
	"mcpgate/internal/yamlfile"
)

// A File is a loaded catalog file: its tools, and what it says about the REST
// API behind them.
type File struct {
	*catalog.Catalog
	// FileName is the name that was given to [Load], or builtin:NAME.
	FileName string
	// Deduplicates says that the upstream honours Idempotency-Key, so a write
	// with an unknown outcome may be sent again.
	Deduplicates bool
	Envelope     Envelope
	// Needs lists the caller's attributes that the file's expressions read.
	Needs []Need
}

// An Envelope locates the result and the error in the upstream's JSON
// responses. Each field is a path of member names, or nil if it is not set.
type Envelope struct {
	Result, ErrorCode, ErrorMessage []string
}

// A Need is an attribute of the caller that an expression reads, and that an
// endpoint must therefore supply.
type Need struct {
	// Variable is "actor" or "policy".
	Variable, Attribute string
	Line                int
}

var format = yamlfile.NewFormat(catalog.FormatSchema())

// Load reads a catalog. The error is a [yamlfile.Mistakes] that lists everything
// wrong with it. The name is used only in messages.
func Load(name string, data []byte) (*File, error) {
	f := yamlfile.Parse(name, data)
	f.Validate(format)
	root := f.Root
	c, err := catalog.New(readSpec(root))
	fieldErrors, _ := errors.AsType[catalog.FieldErrors](err)
	for _, fieldError := range fieldErrors {
		report(root, fieldError)
	}
	if err := cmp.Or(f.Err(), err); err != nil {
		return nil, err
	}
	file := &File{
		Catalog:      c,
		FileName:     name,
		Deduplicates: root.Get("deduplicates").Bool(false),
		Envelope:     readEnvelope(root.Get("envelope")),
	}
	for _, a := range c.Attributes() {
		file.Needs = append(file.Needs, Need{a.Variable, a.Name, root.Find(a.Path).Line})
	}
	return file, nil
}

// report records an error of [catalog.New] at the line of its field. Mistakef
// ignores a field that is missing or has the wrong type, since validating the
// file's format has reported it.
func report(root *yamlfile.Node, err catalog.FieldError) {
	if err.BreaksFormat {
		return
	}
	message := err.Message
	if err.Conflict != nil {
		message = strings.Replace(message, "at "+err.Conflict.String(), fmt.Sprint("on line ", root.Find(err.Conflict).Line), 1)
	}
	root.Find(err.Path).Mistakef("%s", message)
}

func readEnvelope(n *yamlfile.Node) Envelope {
	path := func(field string) []string {
		if n.Get(field) == nil {
			return nil
		}
		return strings.Split(n.Get(field).Text(), ".")
	}
	return Envelope{Result: path("result"), ErrorCode: path("errorCode"), ErrorMessage: path("errorMessage")}
}

// Builtin loads a catalog that is compiled into the binary.
func Builtin(name string) (*File, error) {
	data, err := BuiltinSource(name)
	if err != nil {
		names, _ := fs.Glob(builtin.Files, "*.yaml") // fails only on a bad pattern
		for i, file := range names {
			names[i] = "builtin:" + strings.TrimSuffix(file, ".yaml")
		}
		return nil, fmt.Errorf("no built-in catalog is named %q: use %s, or a file", name, strings.Join(names, ", "))
	}
	return Load("builtin:"+name, data)
}

// BuiltinSource returns the text that [Builtin] loads.
func BuiltinSource(name string) ([]byte, error) {
	return builtin.Files.ReadFile(name + ".yaml")
}
