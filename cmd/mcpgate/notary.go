package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mcpgate/envoy"
	"mcpgate/internal/httpserver"
	"mcpgate/internal/printable"
	"mcpgate/internal/server"
	"mcpgate/notary"
	"mcpgate/notary/record"
	"mcpgate/notary/sarif"
	"mcpgate/sandbox/runner"
)

const notaryPort = 9003

func notaryCommand() *cobra.Command {
	return group("notary", "Run artifacts in a sandbox, and sign and verify what was seen",
		notaryCheckCommand(), notaryVerifyCommand(), notaryKeysCommand(), notaryServeCommand(), notaryRunnerCommand())
}

// group returns a command that only holds subcommands. It is runnable, because
// cobra otherwise treats a mistyped subcommand as a request for help.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// registerNotaryFlags binds the signer's flags to cfg. Under `run` their names have a prefix.
func registerNotaryFlags(flags *pflag.FlagSet, prefix string, cfg *notary.Config) {
	cfg.Version = buildVersion()
	registerKeyFlags(flags, prefix, &cfg.Keys)
	flags.StringVar(&cfg.PublicURL, prefix+"public-url", "", "`URL` at which clients reach the gateway, for the links to the keys")
	flags.StringVar(&cfg.Registry, prefix+"registry", "", "npm registry `URL`; by default those that npm is configured with")
	flags.StringArrayVar(&cfg.Indexes, prefix+"index", nil, "Python package index `URL`; may be repeated; by default those that pip is configured with")
	flags.StringVar(&cfg.Npmrc, prefix+"npmrc", "", "`file` of npm's settings and logins, read before ~/.npmrc; name a project's only if you trust it")
	flags.StringVar(&cfg.Netrc, prefix+"netrc", "", "`file` with the logins of Python package indexes; by default ~/.netrc")
	flags.StringVar(&cfg.Proxy, prefix+"proxy", "", "outbound proxy `URL`, or none; by default npm's or pip's, and then HTTPS_PROXY")
	fromEnvironment(flags, prefix+"proxy", "MCPGATE_NOTARY_PROXY")
	flags.BoolVar(&cfg.ProxyResolves, prefix+"proxy-resolves", false, "give the proxy host names in place of checked addresses; it must refuse private ones itself")
	flags.StringSliceVar(&cfg.Allow, prefix+"allow", nil, "private `hosts`, addresses or CIDR ranges that artifacts may be fetched from")
	flags.StringVar(&cfg.CAFile, prefix+"ca", "", "PEM `file` of authorities to trust when fetching, beside the system's")
	flags.Uint32Var(&cfg.CacheMiB, prefix+"cache-mib", 1024, "size limit of each cache, of records and of packages; what is unused for longest goes first")
	registerTrustFlag(flags, prefix, &cfg.Trust)
}

// registerLoginsFor is for the commands that serve callers.
func registerLoginsFor(flags *pflag.FlagSet, prefix string, cfg *notary.Config) {
	flags.StringArrayVar(&cfg.LoginsFor, prefix+"logins-for", nil, "let callers with this `attribute=value`, such as team=platform, check private packages; may be repeated")
}

func registerKeyFlags(flags *pflag.FlagSet, prefix string, keys *notary.Keys) {
	keys.FlagPrefix = prefix
	registerStateDir(flags, &keys.StateDir)
	flags.StringVar(&keys.File, prefix+"keys", "", "key `file`, or an Ed25519 key in PEM; by default one is made in the state folder")
	flags.StringVar(&keys.Issuer, prefix+"issuer", "mcpgate", "`name` that records are issued in, such as your domain")
	fromEnvironment(flags, prefix+"keys", "MCPGATE_NOTARY_KEYS")
	fromEnvironment(flags, prefix+"issuer", "MCPGATE_NOTARY_ISSUER")
}

func registerTrustFlag(flags *pflag.FlagSet, prefix string, sources *[]string) {
	flags.StringArrayVar(sources, prefix+"trust", nil, "another issuer's key list, as a `file or https URL`; may be repeated")
}

func notaryCheckCommand() *cobra.Command {
	var (
		cfg       notary.Config
		asJSON    bool
		project   notary.Project
		sarifFile string
		launch    notary.Launch
		variables []string
	)
	cmd := &cobra.Command{
		Use:   "check PACKAGE|URL|LOCKFILE [-- ARGUMENTS]",
		Short: "Run a package, an https URL or a project's dependencies in the sandbox, and sign what they did",
		Long: "Run a package, an https URL or a project's dependencies in the sandbox, and sign what they did. No server is needed.\n" +
			"A package's commands are started too, with any ARGUMENTS, and the tools of an MCP server are listed.\n" +
			"LOCKFILE is a package-lock.json, npm-shrinkwrap.json, pylock.toml or requirements.txt with hashes, or its folder.\n\n" +
			"Exit codes: 0 approved or notarized, 2 manual review, 3 rejected, 4 not checked, 1 any other failure.",
		Example: "  mcpgate notary check esbuild\n  mcpgate notary check pypi:requests==2.32.5\n  mcpgate notary check --json express@4 > record.json\n" +
			"  mcpgate notary check @modelcontextprotocol/server-filesystem -- .\n  mcpgate notary check --env API_KEY=placeholder some-server\n" +
			"  mcpgate notary check --omit dev --sarif notary.sarif package-lock.json",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash > 0 {
				args, launch.Args = args[:dash], args[dash:]
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: func(_ *cobra.Command, args []string) (err error) {
			launch.Env = map[string]string{}
			for _, variable := range variables {
				name, value, found := strings.Cut(variable, "=")
				if !found {
					value = "placeholder"
				}
				launch.Env[name] = value
			}
			ctx, _ := signals()
			cfg.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
			progress := func(stage string) { fmt.Fprintln(os.Stderr, printable.Escape(stage), "...") }
			var result notary.Result
			switch project.LockFile, err = notary.FindLockFile(args[0]); {
			case err != nil:
			case project.LockFile != "" && (launch.Command != "" || len(launch.Args)+len(variables) > 0):
				err = errors.New("--command, --env and arguments are for one package, not a project\nCheck that package by its name")
			case project.LockFile != "":
				result, err = notary.CheckProjectLocally(ctx, cfg, project, progress)
			case sarifFile != "" || project.Omit != nil || project.Rerun:
				err = fmt.Errorf("--sarif, --omit and --rerun are for a lock file, and %s is not one\nGive a file such as package-lock.json", args[0])
			default:
				result, err = notary.CheckLocally(ctx, cfg, args[0], launch, progress)
			}
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(result)
			} else {
				notary.PrintResult(os.Stdout, result)
			}
			if err == nil && sarifFile != "" {
				err = sarif.WriteFile(sarifFile, result, project.LockFile, cfg.Version)
			}
			switch {
			case err != nil:
				return err
			case !result.Checked || result.Verdict == record.NotChecked:
				return exitCode(4)
			case result.Verdict == record.Rejected:
				return exitCode(3)
			case result.Verdict == record.ManualReview:
				return exitCode(2)
			}
			return nil
		},
	}
	registerNotaryFlags(cmd.Flags(), "", &cfg)
	cmd.Flags().StringVar(&launch.Command, "command", "", "`name` of the one command that gets the arguments and variables; by default all do")
	cmd.Flags().StringArrayVar(&variables, "env", nil, "`NAME[=VALUE]` of a variable for the commands; the value is signed into the record, so give no secret; may be repeated")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the whole record, which \"mcpgate notary verify\" reads")
	cmd.Flags().StringVar(&sarifFile, "sarif", "", "also write a project's findings to this `file`, for code scanning")
	cmd.Flags().StringSliceVar(&project.Omit, "omit", nil, "`kinds` of dependency to leave out of an npm project: dev, optional, peer or other-platforms")
	cmd.Flags().BoolVar(&project.Rerun, "rerun", false, "run a project again, even if its summary is cached")
	return cmd
}

func notaryVerifyCommand() *cobra.Command {
	var (
		keys     notary.Keys
		trust    []string
		artifact string
		asJSON   bool
	)
	cmd := &cobra.Command{
		Use:   "verify RECORD",
		Short: "Verify a signed record, with no server",
		Long: "Verify a signed record, with no server. RECORD is a file, or - for standard input. It holds the result\n" +
			"of a check, the MCP reply around it, or just its signedAttestation.\n\n" +
			"Exit codes: 0 valid, whatever its verdict; 2 invalid, or about other bytes than --artifact; 1 any other failure.",
		Example: "  mcpgate notary verify record.json\n  mcpgate notary verify --trust their-keys.json --artifact package.tgz record.json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			v, err := keys.VerifyFile(cmd.Context(), args[0], artifact, trust)
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(v)
			} else {
				notary.PrintVerification(os.Stdout, v)
			}
			if err == nil && (!v.Valid || v.Mismatch()) {
				return exitCode(2)
			}
			return err
		},
	}
	registerKeyFlags(cmd.Flags(), "", &keys)
	registerTrustFlag(cmd.Flags(), "", &trust)
	cmd.Flags().StringVar(&artifact, "artifact", "", "`file` that the record must be about")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func notaryKeysCommand() *cobra.Command {
	var (
		keys          notary.Keys
		from, reason  string
		asJSON, asPEM bool
	)
	printKeys := func(*cobra.Command, []string) error { return keys.Print(os.Stdout) }

	create := &cobra.Command{
		Use: "create", Short: "Make a key file", Args: cobra.NoArgs,
		RunE:     func(*cobra.Command, []string) error { return keys.Create(from) },
		PostRunE: printKeys,
	}
	create.Flags().StringVar(&from, "from", "", "start with the Ed25519 private key in this PEM `file`")

	rotate := &cobra.Command{
		Use: "rotate", Short: "Sign with a new key; the old one still verifies", Args: cobra.NoArgs,
		RunE:     func(*cobra.Command, []string) error { return keys.Rotate() },
		PostRunE: printKeys,
	}

	revoke := &cobra.Command{
		Use: "revoke KEY_ID", Short: "Make a key's records invalid; an active key is replaced", Args: cobra.ExactArgs(1),
		RunE:     func(_ *cobra.Command, args []string) error { return keys.Revoke(args[0], reason) },
		PostRunE: printKeys,
	}
	revoke.Flags().StringVar(&reason, "reason", "", "why; it is published with the key")

	list := &cobra.Command{
		Use: "list", Short: "Show the public keys", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if !asJSON && !asPEM {
				return keys.Print(os.Stdout)
			}
			ring, err := keys.Read()
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(ring.Public(keys.Issuer))
			}
			fmt.Print(ring.Active().PEM())
			return nil
		},
	}
	list.Flags().BoolVar(&asJSON, "json", false, "print the key list, for someone else's --trust")
	list.Flags().BoolVar(&asPEM, "pem", false, "print the active key, for openssl and cosign")
	list.MarkFlagsMutuallyExclusive("json", "pem")

	cmd := group("keys", "Create, rotate, revoke and list the signing keys", create, rotate, revoke, list)
	registerKeyFlags(cmd.PersistentFlags(), "", &keys)
	return cmd
}

func notaryServeCommand() *cobra.Command {
	var (
		cfg          notary.Config
		address      = loopback(notaryPort)
		ops          addressFlag
		runnerSocket string
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the signer alone, behind a gateway",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			serving, draining := signals()
			registry := prometheus.NewRegistry()
			cfg.Log, cfg.Metrics = newLog(), registry
			signer, err := notary.New(cmd.Context(), cfg, runner.NewClient(runnerSocket))
			if err != nil {
				return err
			}
			l, err := server.Listen("--listen", address.Address)
			if err != nil {
				return err
			}
			if err := serveOps(ops, registry); err != nil {
				return err
			}
			fmt.Fprintf(output.Stdout, "Notary: %s\nReady. Press Ctrl-C to stop.\n", l.Addr())
			return httpserver.Serve(serving, draining, l, signer.Handler())
		},
	}
	registerNotaryFlags(cmd.Flags(), "", &cfg)
	registerLoginsFor(cmd.Flags(), "", &cfg)
	cmd.Flags().Var(&address, "listen", "where Envoy connects: host:port or unix:PATH")
	cmd.Flags().StringVar(&runnerSocket, "runner", "", "`path` of the socket of `mcpgate notary runner`")
	cmd.Flags().Var(&ops, "ops-listen", "where to serve /metrics and /livez; by default nowhere")
	_ = cmd.MarkFlagRequired("runner")
	return cmd
}

func notaryRunnerCommand() *cobra.Command {
	var (
		socket   string
		options  runner.Options
		ops      addressFlag
		tethered bool
	)
	cmd := &cobra.Command{
		Use:   "runner",
		Short: "Run the sandbox alone, for a signer",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			serving, draining := signals()
			if tethered { // signals are still caught, and have no effect
				serving = runner.UntilStdinCloses()
				draining = serving
			}
			l, err := server.Listen("--listen", envoy.Address{Socket: socket})
			if err != nil {
				return err
			}
			options.Log = newLog()
			if err := serveOps(ops, prometheus.NewRegistry()); err != nil {
				return err
			}
			fmt.Fprintln(output.Stdout, "Ready. Press Ctrl-C to stop.")
			return runner.Serve(serving, draining, l, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&socket, "listen", "", "`path` of the Unix socket to serve")
	flags.StringVar(&options.Dir, "dir", os.TempDir(), "`folder` for the jobs' scratch folders")
	flags.DurationVar(&options.Limits.StepTime, "step-time", 0, "time limit of each step (default 30s)")
	flags.Var(&ops, "ops-listen", "where to serve /metrics and /livez; by default nowhere")
	flags.BoolVar(&tethered, "tethered", false, "stop when standard input closes, and not on a signal")
	_ = flags.MarkHidden("tethered")
	_ = cmd.MarkFlagRequired("listen")
	return cmd
}

// serveOps serves /metrics and /livez, if an address is given, until the process exits.
// If the listener fails, the liveness probe reports it.
func serveOps(ops addressFlag, registry *prometheus.Registry) error {
	if ops == (addressFlag{}) {
		return nil
	}
	l, err := server.Listen("--ops-listen", ops.Address)
	if err != nil {
		return err
	}
	registry.MustRegister(output.Metrics)
	fmt.Fprintf(output.Stdout, "Operations: http://%s (/metrics, /livez)\n", l.Addr())
	ctx := context.Background()
	go func() { _ = httpserver.Serve(ctx, ctx, l, notary.OpsHandler(registry)) }()
	return nil
}

func printJSON(v any) error {
	out, err := json.Marshal(v, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = fmt.Printf("%s\n", out)
	return err
}
