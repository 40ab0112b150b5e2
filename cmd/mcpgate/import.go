package main

import (
	"github.com/spf13/cobra"

	"mcpgate/internal/openapi"
)

func importCommand() *cobra.Command {
	var o openapi.Options
	cmd := &cobra.Command{
		Use:   "import SPEC --upstream URL --out DIR",
		Short: "Turn an OpenAPI or Swagger specification into a config and a catalog",
		Long: "Writes DIR/mcpgate.yaml and DIR/catalog.yaml, and lists what they leave out.\n" +
			"SPEC is OpenAPI 3 or Swagger 2.0, in JSON or YAML: a file, a URL, or - for standard input.",
		Example: "  mcpgate import openapi.yaml --upstream https://api.example.com --out shop --identify /me",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Source = args[0]
			return openapi.Run(cmd.Context(), o, cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Upstream, "upstream", "", "the API's `URL`; one with no path gets the specification's base path")
	flags.StringVar(&o.Out, "out", "", "the `folder` to write to")
	flags.StringVar(&o.Name, "name", "", "the endpoint's name (default: from the specification's title)")
	flags.StringVar(&o.Auth.Identify, "identify", "", "the `path` of the API's route that identifies the owner of a bearer key")
	flags.StringVar(&o.Auth.ActorID, "actor-id", "id", "the `field` of that route's response that holds the caller's id")
	flags.StringVar(&o.Auth.Mode, "auth", "", "write `none` to let anyone call")
	flags.StringSliceVar(&o.Filter.Tags, "tag", nil, "only operations with one of these `tags`")
	flags.StringSliceVar(&o.Filter.Methods, "method", nil, "only operations with one of these `methods`")
	flags.StringSliceVar(&o.Filter.Operations, "operation", nil, "only these operationIds or tool `names`; * is any text")
	flags.StringSliceVar(&o.Filter.Exclude, "exclude", nil, "not these operationIds or tool `names`")
	flags.BoolVar(&o.Force, "force", false, "replace files that have been edited")
	return cmd
}
