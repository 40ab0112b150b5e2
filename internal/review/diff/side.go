package diff

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"mcpgate/catalog/catalogfile"
	"mcpgate/internal/connect"
	"mcpgate/internal/review"
	"mcpgate/internal/server/config"
	"mcpgate/internal/yamlfile"
)

const maxFileBytes = 64 << 20

// A Side is one of the two things compared: a config's endpoints, or else one set of tools.
type Side struct {
	endpoints []endpoint
	tools     *toolset
	caveats   []string
}

// A Reader reads sides.
type Reader struct {
	// Client is for a live endpoint.
	Client connect.Options
	// KeyURL is the endpoint that the client's key belongs to, if that is known.
	KeyURL string
	// Limits stand for those that a config leaves to the flags.
	Limits config.Limits
}

var looksLikeURL = regexp.MustCompile(`^\W*[A-Za-z]+://`)

// Read takes a URL, builtin:NAME, a file's name, or - for standard input. A file
// is read once, so it may be a pipe.
func (r Reader) Read(ctx context.Context, source string) (*Side, error) {
	if looksLikeURL.MatchString(source) {
		return r.live(ctx, source)
	}
	if name, builtin := strings.CutPrefix(source, "builtin:"); builtin {
		c, err := catalogfile.Builtin(name)
		if err != nil {
			return nil, err
		}
		tools, err := reread(c)
		return &Side{tools: tools}, err
	}
	data, err := readFile(source)
	if err != nil {
		return nil, err
	}
	return r.parse(source, data)
}

func readFile(name string) (_ []byte, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, fmt.Errorf("%w: give a file, builtin:NAME, or a URL that starts with https://", err)
		}
		defer file.Close()
	}
	switch data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1)); {
	case err != nil:
		return nil, fmt.Errorf("%w: give a file", err)
	case len(data) > maxFileBytes:
		return nil, fmt.Errorf("%s is over the limit of 64 MiB: give a config, a catalog or a saved tools/list", name)
	case len(bytes.TrimSpace(data)) == 0:
		return nil, fmt.Errorf("%s is empty: check the command that wrote it", name)
	default:
		return data, nil
	}
}

// parse tells a file's kind from what it holds, since a pipe has no extension.
func (r Reader) parse(name string, data []byte) (*Side, error) {
	f := yamlfile.Parse(name, data)
	if f.Root.Get("endpoints") != nil {
		return r.readConfig(f)
	}
	if text := decodeText(data); !isCatalog(f.Root) && looksSaved(text) {
		listing, err := readSaved(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return listedSide(name, listing)
	}
	c, err := catalogfile.Load(name, data)
	if err != nil {
		return nil, fmt.Errorf("%w\nCorrect this, or give a config, a catalog or a saved tools/list", err)
	}
	return &Side{tools: catalogTools(c, f.Root)}, nil
}

func isCatalog(root *yamlfile.Node) bool {
	tools := root.Get("tools").Items()
	listed := slices.ContainsFunc(tools, func(tool *yamlfile.Node) bool { return tool.Get("inputSchema") != nil })
	routed := slices.ContainsFunc(tools, func(tool *yamlfile.Node) bool { return tool.Get("route") != nil || tool.Get("answer") != nil })
	return !listed && (routed || root.Get("name") != nil)
}

func listedSide(name string, listing review.Listing, caveats ...string) (*Side, error) {
	if repeated := listing.Repeated(); repeated != "" {
		return nil, fmt.Errorf("%s lists the tool %q twice, so the name is ambiguous: compare a list that has each tool once", name, repeated)
	}
	return &Side{tools: &toolset{listing: listing}, caveats: caveats}, nil
}
