package main

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"mcpgate/gate/approval"
	"mcpgate/internal/connect/approvals"
)

func approvalsCommand() *cobra.Command {
	var f approvalsFlags
	list := func(cmd *cobra.Command, args []string) error {
		c, err := approvals.NewClient(cmp.Or(f.url, endpointURL(args)), f.options())
		if err != nil {
			return err
		}
		list, err := c.List(cmd.Context())
		if err != nil {
			return err
		}
		return approvals.PrintList(os.Stdout, list)
	}
	const listHelp = "List the calls that wait for your approval"
	cmd := &cobra.Command{
		Use:     "approvals [URL]",
		Short:   listHelp + ", and decide on them",
		Long:    listHelp + ", and show, approve or deny one by its link or its id.\nThe key is your own, as an approver." + connectHelp,
		Example: "  mcpgate approvals https://mcp.example.com/mcp\n  mcpgate approvals show LINK\n  mcpgate approvals deny LINK --reason 'Ask payroll first.'",
		Args:    cobra.MaximumNArgs(1),
		RunE:    list,
	}
	f.register(cmd.PersistentFlags())
	cmd.PersistentFlags().StringVar(&f.url, "url", "", "the endpoint's `URL`, for a request that is given by its id")
	cmd.AddCommand(
		&cobra.Command{Use: "list [URL]", Short: listHelp, Args: cobra.MaximumNArgs(1), RunE: list},
		f.requestCommand("show", "Show who wants to call what, with which arguments"),
		f.requestCommand(approval.Approve, "Let the call run, once"),
		f.requestCommand(approval.Deny, "Refuse the call, with a reason for the agent"),
	)
	return cmd
}

type approvalsFlags struct {
	connectFlags
	url string
}

// requestCommand returns show, or the command for a decision.
func (f *approvalsFlags) requestCommand(name, short string) *cobra.Command {
	answer := approval.Answer{Decision: name}
	cmd := &cobra.Command{
		Use:   name + " LINK|ID",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, id, err := f.open(args[0])
			if err != nil {
				return err
			}
			var item approval.Item
			if name == "show" {
				item, err = c.Show(cmd.Context(), id)
			} else {
				item, err = c.Decide(cmd.Context(), id, answer)
			}
			if err != nil {
				return err
			}
			return approvals.PrintItem(os.Stdout, item)
		},
	}
	if name == approval.Deny {
		cmd.Flags().StringVar(&answer.Reason, "reason", "", "the `text` that the agent is told")
		_ = cmd.MarkFlagRequired("reason") // It fails only for a flag that does not exist.
	}
	return cmd
}

// open never lets a link, which an agent may have written, outrank the endpoint that the user named.
func (f *approvalsFlags) open(linkOrID string) (_ *approvals.Client, id string, _ error) {
	linked, id, err := approvals.ParseLink(linkOrID)
	if err != nil {
		return nil, "", err
	}
	endpoint := cmp.Or(f.url, linked, endpointURL(nil))
	if endpoint == "" {
		return nil, "", errors.New("no endpoint is named; give the request's whole link, or the endpoint's URL in --url or MCPGATE_URL")
	}
	c, err := approvals.NewClient(endpoint, f.options())
	return c, id, err
}
