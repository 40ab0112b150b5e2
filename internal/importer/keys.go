package importer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"al.essio.dev/pkg/shellescape"

	"mcpgate/gate/identity/keyfile"
)

const (
	keysName = "keys.yaml"
	// firstHolder gets the key that import makes.
	firstHolder = "owner"
	// defaultListen is where `run` listens unless it is told otherwise.
	defaultListen = "127.0.0.1:8083"
)

const byKeys = `# Callers hold keys of the gateway's own, which no source is sent. Add one with mcpgate keys create.
    # For OAuth or SPIFFE instead, see docs/authentication.md.
    auth: {keys: ` + keysName + `}`

func (o Options) keysPath() string { return filepath.Join(o.Out, keysName) }

// usesKeys reports whether the config in the folder has keys of its own.
func (o Options) usesKeys() bool { return o.existingEndpoint().Get("auth").Get("keys") != nil }

// createFirstKey writes the key file, if the config names it and it does not exist. Otherwise it returns "".
func (o Options) createFirstKey(stdout io.Writer) (string, error) {
	if _, err := os.Lstat(o.keysPath()); !errors.Is(err, fs.ErrNotExist) || o.existingEndpoint().Get("auth").Get("keys").Text() != keysName {
		return "", nil
	}
	key, err := keyfile.Create(o.keysPath(), firstHolder, nil, time.Time{})
	if err == nil {
		fmt.Fprintf(stdout, "Wrote:    %s\n", o.keysPath())
	}
	return key, err
}

// printNextSteps ends the report. The key is empty unless it was just made.
func (o Options) printNextSteps(stdout io.Writer, key string) {
	fmt.Fprintf(stdout, "Next:     %s\n", o.runCommand())
	if key != "" {
		fmt.Fprintf(stdout, "Connect:  export MCPGATE_API_KEY=%s\n          mcpgate init claude-code %s\n", key, o.endpointURL())
		fmt.Fprintf(stdout, "          That is the key of %q. It is shown only this once, so save it now.\n", firstHolder)
	}
	if file := o.existingEndpoint().Get("auth").Get("keys").Text(); file != "" {
		if !filepath.IsAbs(file) {
			file = filepath.Join(o.Out, file)
		}
		fmt.Fprintf(stdout, "Add keys: mcpgate keys create NAME --file %s --attr team=TEAM\n", shellescape.Quote(file))
	}
}

// endpointURL is where a client on this host reaches the gateway that the printed command runs.
func (o Options) endpointURL() string {
	host, port, _ := net.SplitHostPort(o.listen())
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port) + "/mcp"
}

func (o Options) listen() string {
	if _, _, err := net.SplitHostPort(o.Listen); err != nil {
		return defaultListen
	}
	return o.Listen
}
