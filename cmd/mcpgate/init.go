package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"mcpgate/internal/connect"
	"mcpgate/mcpcore/client"
)

const localEndpoint = "http://127.0.0.1:8083/mcp/v1"

func initCommand() *cobra.Command {
	var c connect.Connection
	auth := authKey
	cmd := &cobra.Command{
		Use:   "init CLIENT [URL]",
		Short: "Print the configuration that connects a host to an endpoint",
		Long: "Print the command or the configuration for one of: " + strings.Join(connect.Names(), ", ") + ".\n" +
			"It changes no file, and never prints a key.\n\nThe URL may come from KENWEA_MCP_URL, and is otherwise " + localEndpoint + ".",
		Example:   "  mcpgate init claude-code https://mcp.example.com/mcp/v1",
		ValidArgs: connect.Names(),
		Args:      cobra.MaximumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				return fmt.Errorf("name the client: one of %s", strings.Join(connect.Names(), ", "))
			}
			if c.OAuth = auth == authOAuth; auth != authKey {
				if cmd.Flags().Changed("key-env") {
					return fmt.Errorf("--auth %s sends no key: drop it, or drop --key-env", auth)
				}
				c.KeyVariable = ""
			}
			if c.URL, err = client.ParseURL(cmp.Or(endpointURL(args[1:]), localEndpoint)); err != nil {
				return err
			}
			if c.Executable, err = os.Executable(); err != nil { // A desktop application does not have the shell's PATH.
				return err
			}
			setup, err := connect.Configure(args[0], c)
			if err != nil {
				return err
			}
			fmt.Println(setup.Text)
			fmt.Fprintln(os.Stderr, "\n"+setup.Guidance)
			return nil
		},
	}
	cmd.Flags().StringVar(&c.Name, "name", "mcpgate", "what the host will call the server")
	cmd.Flags().StringVar(&c.KeyVariable, "key-env", "KENWEA_API_KEY", "the environment `variable` that will hold the key")
	cmd.Flags().Var(&auth, "auth", "how callers authenticate")
	return cmd
}

// An authKind is the value of --auth.
type authKind string

const (
	authKey   authKind = "key"
	authOAuth authKind = "oauth"
	authNone  authKind = "none"
)

func (a authKind) String() string { return string(a) }
func (authKind) Type() string     { return "key|oauth|none" }

func (a *authKind) Set(value string) error {
	if *a = authKind(strings.ToLower(value)); *a != authKey && *a != authOAuth && *a != authNone {
		return errors.New("choose key, oauth or none")
	}
	return nil
}
