package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/connect"
	"mcpgate/internal/envvar"
)

type manifestFlags struct {
	connect      connectFlags
	manifest     connect.Manifest
	auth         connect.Auth
	host         bool
	write, check string
}

func manifestCommand() *cobra.Command {
	var f manifestFlags
	cmd := &cobra.Command{
		Use:     "manifest [URL]",
		Short:   "Print an endpoint's server.json for the MCP registry",
		Long:    "Print a server.json. Without --host, the endpoint is asked for whichever of --name, --description, --version and --auth is left out." + connectHelp,
		Example: "  mcpgate manifest https://mcp.example.com/mcp/v1 --version 1.0.0 > server.json\n  mcpgate manifest --host https://tools.example.com/mcp --write server.json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.complete(cmd, args); err != nil {
				return err
			}
			if !f.manifest.IsPublic() {
				fmt.Fprintln(os.Stderr, "mcpgate: the public registry takes only a public https:// URL; put that in \"url\" before you publish")
			}
			return f.output()
		},
	}
	flags, m := cmd.Flags(), &f.manifest
	flags.StringVar(&m.Name, "name", "", "the name in the registry, such as com.example/shop (default: from the URL's host and the server's name)")
	flags.StringVar(&m.Title, "title", "", "a name for people")
	flags.StringVar(&m.Description, "description", "", "at most 100 characters (default: the first sentence of the server's instructions)")
	flags.StringVar(&m.Version, "version", "", "the entry's version (default: the server's)")
	flags.Var(&f.auth, "auth", "how callers authenticate (default: oauth if the endpoint says so, or else key)")
	flags.BoolVar(&f.host, "host", false, "describe the host, which needs no key, without connecting; the URL is by default MCPHOST_PUBLIC_URL with /mcp")
	flags.StringVar(&f.write, "write", "", "save the entry in this `file`")
	flags.StringVar(&f.check, "check", "", "fail if this `file` differs from the entry in more than its version")
	cmd.MarkFlagsMutuallyExclusive("write", "check")
	f.connect.register(flags)
	return cmd
}

func (f *manifestFlags) complete(cmd *cobra.Command, args []string) error {
	switch public := envvar.Get("MCPHOST_PUBLIC_URL").Value; {
	case !f.host:
		return f.manifest.Complete(cmd.Context(), endpointURL(args), f.connect.optionsFor(args), f.auth)
	case len(args) > 0:
		return f.manifest.CompleteForHost(args[0], buildVersion(), f.auth)
	case public != "":
		return f.manifest.CompleteForHost(strings.TrimRight(public, "/")+"/mcp", buildVersion(), f.auth)
	}
	return errors.New("the host's URL is not known; give its endpoint's as an argument, or set MCPHOST_PUBLIC_URL")
}

func (f *manifestFlags) output() error {
	if f.check != "" {
		return f.manifest.Check(f.check)
	}
	text, err := f.manifest.JSON()
	switch {
	case err != nil:
	case f.write != "":
		err = os.WriteFile(f.write, text, 0o644)
	default:
		_, err = os.Stdout.Write(text)
	}
	return err
}
