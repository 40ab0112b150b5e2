package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"mcpgate/internal/openapi"
)

type importOptions struct {
	upstream, out, name string
	force               bool
	auth                importAuth
	filter              openapi.Filter
}

func importCommand() *cobra.Command {
	var o importOptions
	cmd := &cobra.Command{
		Use:   "import SPEC --upstream URL --out DIR",
		Short: "Turn an OpenAPI or Swagger specification into a config and a catalog",
		Long: "Writes DIR/mcpgate.yaml and DIR/catalog.yaml, and lists what they leave out.\n" +
			"SPEC is OpenAPI 3 or Swagger 2.0, in JSON or YAML: a file, a URL, or - for standard input.",
		Example: "  mcpgate import openapi.yaml --upstream https://api.example.com --out shop --identify /me",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.upstream, "upstream", "", "the API's `URL`; one with no path gets the specification's base path")
	flags.StringVar(&o.out, "out", "", "the `folder` to write to")
	flags.StringVar(&o.name, "name", "", "the endpoint's name (default: from the specification's title)")
	flags.StringVar(&o.auth.identify, "identify", "", "the `path` of the API's route that says who holds a bearer key")
	flags.StringVar(&o.auth.actorID, "actor-id", "id", "the `field` of that route's answer that holds the caller's id")
	flags.StringVar(&o.auth.mode, "auth", "", "write `none` to let anyone call")
	flags.StringSliceVar(&o.filter.Tags, "tag", nil, "only operations with one of these `tags`")
	flags.StringSliceVar(&o.filter.Methods, "method", nil, "only operations with one of these `methods`")
	flags.StringSliceVar(&o.filter.Operations, "operation", nil, "only these operationIds or tool `names`; * is any text")
	flags.StringSliceVar(&o.filter.Exclude, "exclude", nil, "not these operationIds or tool `names`")
	flags.BoolVar(&o.force, "force", false, "replace files that have been edited")
	return cmd
}

func (o importOptions) run(cmd *cobra.Command, source string) error {
	upstream, err := o.check()
	if err != nil {
		return err
	}
	name, data, err := readSpec(cmd.Context(), source)
	if err != nil {
		return err
	}
	spec, err := openapi.Parse(name, data)
	if err != nil {
		return err
	}
	o.name = cmp.Or(o.name, endpointName(spec.Title()))
	result, err := spec.Import(o.name, *upstream, o.filter)
	if err != nil {
		return err
	}
	printRemarks("Imported with a difference:", result.Notes)
	printRemarks("Not imported:", result.Skipped)
	if result.Tools == 0 {
		return errors.New("no operation became a tool, so nothing was written: widen the filters, or correct what is listed above")
	}

	upstream = spec.BaseURL(*upstream)
	auth, advice, err := o.auth.settle(spec, upstream)
	if err != nil {
		return err
	}
	config := filepath.Join(o.out, "mcpgate.yaml")
	err = writeImported(o.force, imported{filepath.Join(o.out, "catalog.yaml"), result.Catalog}, imported{config, configText(o.name, upstream, auth)})
	if err != nil {
		return err
	}
	fmt.Printf("Tools:    %d of %d operations (%d not expressible, %d filtered out)\n",
		result.Tools, result.Operations, result.Operations-result.Tools-result.Filtered, result.Filtered)
	fmt.Printf("Upstream: %s\nCallers:  %s\nNext:     mcpgate run --config %s --redis embedded\n", upstream, advice, shellescape.Quote(config))
	return nil
}

// check returns the upstream. Its messages do not repeat the URL, which may hold a password.
func (o importOptions) check() (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(o.upstream))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("give the API's address with its scheme, such as --upstream https://api.example.com")
	case u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		return nil, errors.New("--upstream must not hold a user, a password, a ? or a #: remove them, and put credentials in the config's upstream.headers")
	case o.out == "":
		return nil, errors.New("name the folder to write to, such as --out gateway")
	case strings.Trim(nameWord.ReplaceAllString(o.name, ""), "-") != "":
		return nil, fmt.Errorf("--name must be lower-case letters, digits and hyphens: try %s", endpointName(o.name))
	}
	return u, o.auth.check()
}

var nameWord = regexp.MustCompile(`[a-z0-9]+`)

func endpointName(title string) string {
	words := nameWord.FindAllString(strings.ReplaceAll(strings.ToLower(title), "'s", ""), 3)
	return cmp.Or(strings.Join(words, "-"), "api")
}

func printRemarks(heading string, remarks []openapi.Remark) {
	if len(remarks) == 0 {
		return
	}
	fmt.Println(heading)
	for _, remark := range remarks {
		fmt.Println(" ", remark)
	}
	fmt.Println()
}
