package openapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// Options are the argument and the flags of the import command.
type Options struct {
	// Source is the specification: a file, a URL, or - for standard input.
	Source   string
	Upstream string
	// Out is the folder to write to.
	Out string
	// Name is the endpoint's name. If it is empty, it comes from the API's title.
	Name   string
	Auth   Auth
	Filter Filter
	// Force replaces files that have been edited.
	Force bool
}

// Run imports a specification, writes a config and a catalog, and prints a report.
func Run(ctx context.Context, o Options, stdin io.Reader, stdout io.Writer) error {
	upstream, err := o.check()
	if err != nil {
		return err
	}
	specName, data, err := readSpec(ctx, o.Source, stdin)
	if err != nil {
		return err
	}
	spec, err := Parse(specName, data)
	if err != nil {
		return err
	}
	name := cmp.Or(o.Name, endpointName(spec.Title()))
	result, err := spec.Import(name, *upstream, o.Filter)
	if err != nil {
		return err
	}
	printRemarks(stdout, "Imported with a difference:", result.Notes)
	printRemarks(stdout, "Not imported:", result.Skipped)
	if result.Tools == 0 {
		return errors.New("no operation became a tool, so nothing was written: widen the filters, or correct what is listed above")
	}

	upstream = spec.BaseURL(*upstream)
	auth, callers, err := o.Auth.render(spec, upstream)
	if err != nil {
		return err
	}
	catalogFile := outputFile{filepath.Join(o.Out, "catalog.yaml"), result.Catalog}
	configFile := outputFile{filepath.Join(o.Out, "mcpgate.yaml"), configText(name, upstream, auth)}
	if err := writeFiles(stdout, o.Force, catalogFile, configFile); err != nil {
		return err
	}
	fmt.Fprintf(stdout, "Tools:    %d of %d operations (%d not expressible, %d filtered out)\n",
		result.Tools, result.Operations, result.Operations-result.Tools-result.Filtered, result.Filtered)
	fmt.Fprintf(stdout, "Upstream: %s\nCallers:  %s\nNext:     mcpgate run --config %s --redis embedded\n", upstream, callers, shellescape.Quote(configFile.path))
	return nil
}

// check validates the options and returns the parsed upstream. Its errors do not
// repeat the URL, which may contain a password.
func (o Options) check() (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(o.Upstream))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("give the API's address with its scheme, such as --upstream https://api.example.com")
	case u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		return nil, errors.New("--upstream must not hold a user, a password, a ? or a #: remove them, and put credentials in the config's upstream.headers")
	case o.Out == "":
		return nil, errors.New("name the folder to write to, such as --out gateway")
	case strings.Trim(nameWord.ReplaceAllString(o.Name, ""), "-") != "":
		return nil, fmt.Errorf("--name must be lower-case letters, digits and hyphens: try %s", endpointName(o.Name))
	}
	return u, o.Auth.check()
}

var nameWord = regexp.MustCompile(`[a-z0-9]+`)

// endpointName joins the first three words of a title.
func endpointName(title string) string {
	words := nameWord.FindAllString(strings.ReplaceAll(strings.ToLower(title), "'s", ""), 3)
	return cmp.Or(strings.Join(words, "-"), "api")
}

func printRemarks(w io.Writer, heading string, remarks []Remark) {
	if len(remarks) == 0 {
		return
	}
	fmt.Fprintln(w, heading)
	for _, remark := range remarks {
		fmt.Fprintln(w, " ", remark)
	}
	fmt.Fprintln(w)
}
