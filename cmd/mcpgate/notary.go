package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/adrg/xdg"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mcpgate/notary"
	"mcpgate/notary/fetch"
	"mcpgate/notary/npm"
	"mcpgate/notary/record"
	"mcpgate/sandbox/runner"
)

func notaryCommand() *cobra.Command {
	return group("notary", "Run artifacts in a sandbox, and sign and verify what was seen",
		notaryCheckCommand(), notaryVerifyCommand(), notaryKeysCommand(), notaryServeCommand(), notaryRunnerCommand())
}

// group is a command that only holds others. Being runnable makes a mistyped one an error.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// keyFlags say whose keys they are, and where. Under `run`, the notary's flags
// have a prefix.
type keyFlags struct {
	prefix                 string
	stateDir, file, issuer string
}

func (f *keyFlags) register(flags *pflag.FlagSet, prefix string) {
	f.prefix = prefix
	flags.StringVar(&f.stateDir, "state-dir", filepath.Join(xdg.StateHome, "mcpgate"), "`folder` of the notary's keys and records")
	flags.StringVar(&f.file, prefix+"keys", "", "key `file`, or an Ed25519 key in PEM; by default one is made in the state folder")
	flags.StringVar(&f.issuer, prefix+"issuer", "mcpgate", "`name` that records are issued in, such as your domain")
	fromEnvironment(flags, "state-dir", "MCPGATE_STATE_DIR")
	fromEnvironment(flags, prefix+"keys", "MCPGATE_NOTARY_KEYS")
	fromEnvironment(flags, prefix+"issuer", "MCPGATE_NOTARY_ISSUER")
}

func (f *keyFlags) keyFile() record.KeyFile {
	return record.KeyFile(cmp.Or(f.file, filepath.Join(f.stateDir, "notary", "keys.json")))
}

// read never makes a key: a file that was named and is missing is a mistake.
func (f *keyFlags) read() (*record.Ring, error) {
	ring, err := f.keyFile().Read()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w\nMake keys with `mcpgate notary keys create`, or name yours with --%skeys", err, f.prefix)
	case err != nil:
		return nil, fmt.Errorf("%w\nCheck --state-dir and --%skeys", err, f.prefix)
	}
	return ring, nil
}

// ensure makes the default key file on first use.
func (f *keyFlags) ensure() error {
	_, err := f.read()
	if f.file == "" && errors.Is(err, fs.ErrNotExist) {
		if err = f.keyFile().Create(record.NewRing()); errors.Is(err, fs.ErrExist) {
			return nil // another process was first
		} else if err != nil {
			return badStateDir(err)
		}
	}
	return err
}

func badStateDir(err error) error { return fmt.Errorf("%w\nGive --state-dir a writable folder", err) }

// signerFlags configure the notary's signer.
type signerFlags struct {
	keyFlags
	publicURL, registry string
	fetch               fetch.Options
	trust               []string
	cacheMiB            uint32
}

func (f *signerFlags) register(flags *pflag.FlagSet, prefix string) {
	f.keyFlags.register(flags, prefix)
	flags.StringVar(&f.publicURL, prefix+"public-url", "", "`URL` at which clients reach the gateway, for the links to the keys")
	flags.StringVar(&f.registry, prefix+"registry", "", "npm registry `URL`; by default those that npm is configured with")
	flags.StringSliceVar(&f.fetch.Allow, prefix+"allow", nil, "private `hosts`, addresses or CIDR ranges that artifacts may be fetched from")
	flags.StringVar(&f.fetch.CAFile, prefix+"ca", "", "PEM `file` of authorities to trust when fetching, beside the system's")
	flags.Uint32Var(&f.cacheMiB, prefix+"cache-mib", 1024, "room for stored records; past it the oldest go")
	registerTrust(flags, prefix, &f.trust)
}

func registerTrust(flags *pflag.FlagSet, prefix string, sources *[]string) {
	flags.StringArrayVar(sources, prefix+"trust", nil, "another issuer's key list, as a `file or https URL`; may be repeated")
}

// open builds a signer whose runner listens on the given socket.
func (f *signerFlags) open(runnerSocket string, log *slog.Logger) (_ *notary.Notary, err error) {
	o := notary.Options{
		Issuer: f.issuer, PublicURL: strings.TrimRight(f.publicURL, "/"),
		Keys: f.keyFile(), Runner: runner.NewClient(runnerSocket), Log: log,
	}
	correct := func(flag string, err error) error { return fmt.Errorf("%w\nCorrect --%s%s", err, f.prefix, flag) }
	if u, err := url.Parse(o.PublicURL); o.PublicURL != "" && (err != nil || u.Host == "") {
		return nil, correct("public-url", fmt.Errorf("%q is not a URL such as https://mcp.example.com", f.publicURL))
	}
	f.fetch.UserAgent = "mcpgate-notary/" + buildVersion()
	if o.Fetch, err = fetch.New(f.fetch); err != nil {
		return nil, correct("allow or --"+f.prefix+"ca", err)
	}
	registry, scopes := f.registry, map[string]string(nil)
	if registry == "" {
		registry, scopes = npm.Configured()
	}
	if o.Registry, err = npm.NewRegistry(registry, scopes, o.Fetch); err != nil {
		return nil, fmt.Errorf("%w\nName the npm registry with --%sregistry", err, f.prefix)
	}
	if o.Trust, err = record.NewTrust(f.trust); err != nil {
		return nil, correct("trust", err)
	}
	if err := f.ensure(); err != nil {
		return nil, err
	}
	if o.Cache, err = notary.OpenCache(filepath.Join(f.stateDir, "notary", "records"), int64(f.cacheMiB)<<20); err != nil {
		return nil, badStateDir(err)
	}
	return notary.New(o), nil
}
