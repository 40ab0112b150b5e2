package diff

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/client"
	"mcpgate/internal/config"
	"mcpgate/mcpcore/catalog"
	"mcpgate/mcpcore/review"
	"mcpgate/mcpcore/yamlfile"
)

const (
	maxFileBytes = 64 << 20
	listTimeout  = time.Minute
	// minSecret is the length below which a key could be an ordinary word.
	minSecret = 12
)

// A Side is one of the two things compared: a config's endpoints, or else one set of tools.
type Side struct {
	endpoints []endpoint
	tools     *toolset
	caveats   []string
}

// A Reader reads sides.
type Reader struct {
	// Client is for a live endpoint.
	Client client.Options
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
		c, err := catalog.Builtin(name)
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
	c, err := catalog.Load(name, data)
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

func (r Reader) live(ctx context.Context, url string) (*Side, error) {
	c, err := client.New(url, r.Client)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, errors.New("no list came within a minute: try again"))
	defer cancel()
	listed, err := c.ListTools(ctx)
	if err != nil {
		return nil, err
	}
	var tools []review.Definition
	key, _ := client.CleanKey(r.Client.Key) // New has checked it
	for _, raw := range listed {
		if len(key) >= minSecret { // a server may echo it
			raw = bytes.ReplaceAll(raw, []byte(key), []byte("[the key]"))
		}
		tool, err := review.ReadDefinition(raw)
		if err != nil {
			return nil, fmt.Errorf("the list is malformed (%s): tell the server's operator", c.Printable(err.Error()))
		}
		tools = append(tools, tool)
	}
	side, err := listedSide("the endpoint", review.NewListing(tools, review.Complete))
	if err == nil && c.HasKey() {
		side.caveats = []string{"The endpoint was asked with a key, so it may have listed only that caller's tools."}
	}
	return side, err
}

func listedSide(name string, listing review.Listing) (*Side, error) {
	if repeated := listing.Repeated(); repeated != "" {
		return nil, fmt.Errorf("%s lists the tool %q twice, so the name is ambiguous: compare a list that has each tool once", name, repeated)
	}
	return &Side{tools: &toolset{listing: listing}}, nil
}
