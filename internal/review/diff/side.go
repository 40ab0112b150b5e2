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
	"mcpgate/catalog/lockfile"
	"mcpgate/internal/connect"
	"mcpgate/internal/review"
	"mcpgate/internal/server/config"
	"mcpgate/internal/yamlfile"
)

const maxFileBytes = 64 << 20

// A side is one of the two things compared: a config's endpoints, a key file, a lock file, or one set of tools.
type side struct {
	endpoints []endpoint
	tools     *toolset
	keys      *keyFileSide
	lock      lockfile.File
	caveats   []string
}

// A Reader holds what is needed to read the two sides of a comparison.
type Reader struct {
	// Client is used for a side that is a URL.
	Client connect.Options
	// OldKey and NewKey, if set, take the place of the client's key for one side.
	OldKey, NewKey string
	// Limits are the flags' defaults, which apply where a config sets no limit.
	Limits config.Limits

	// keyIsAmbiguous means that there are two endpoints, and nothing says whose key the client has.
	keyIsAmbiguous bool
}

var looksLikeURL = regexp.MustCompile(`^\W*[A-Za-z]+://`)

// read reads a file only once, so it may be a pipe.
func (r Reader) read(ctx context.Context, source string) (*side, error) {
	if looksLikeURL.MatchString(source) {
		return r.readLive(ctx, source)
	}
	if name, builtin := strings.CutPrefix(source, "builtin:"); builtin {
		c, err := catalogfile.Builtin(name)
		if err != nil {
			return nil, err
		}
		tools, err := rereadCatalog(c)
		return &side{tools: tools}, err
	}
	data, err := readFile(source)
	if err != nil {
		return nil, err
	}
	return r.parse(source, data)
}

func readFile(name string) ([]byte, error) {
	file := os.Stdin
	if name != "-" {
		opened, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("%w: give a file, builtin:NAME, or a URL that starts with https://", err)
		}
		defer opened.Close()
		file = opened
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: give a file", err)
	case len(data) > maxFileBytes:
		return nil, fmt.Errorf("%s is over the limit of 64 MiB: give a config, a catalog or a saved tools/list", name)
	case len(bytes.TrimSpace(data)) == 0:
		return nil, fmt.Errorf("%s is empty: check the command that wrote it", name)
	}
	return data, nil
}

// parse detects a file's kind from its content, since a pipe has no extension.
func (r Reader) parse(name string, data []byte) (*side, error) {
	f := yamlfile.Parse(name, data)
	if f.Root.Get("endpoints") != nil {
		return r.readConfig(f)
	}
	if isKeyFile(f.Root) {
		return readKeyFile(name, data)
	}
	if lockfile.IsOne(data) {
		lock, err := lockfile.Parse(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return &side{lock: lock}, nil
	}
	if text := decodeText(data); !isCatalog(f.Root) && looksLikeJSON(text) {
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
	return &side{tools: catalogTools(c, f.Root)}, nil
}

func isCatalog(root *yamlfile.Node) bool {
	tools := root.Get("tools").Items()
	listed := slices.ContainsFunc(tools, func(tool *yamlfile.Node) bool { return tool.Get("inputSchema") != nil })
	routed := slices.ContainsFunc(tools, func(tool *yamlfile.Node) bool { return tool.Get("route") != nil || tool.Get("answer") != nil })
	return !listed && (routed || root.Get("name") != nil)
}

func listedSide(name string, listing review.Listing, caveats ...string) (*side, error) {
	if repeated := listing.Repeated(); repeated != "" {
		return nil, fmt.Errorf("%s lists the tool %q twice, so the name is ambiguous: compare a list that has each tool once", name, repeated)
	}
	return &side{tools: &toolset{listing: listing}, caveats: caveats}, nil
}
