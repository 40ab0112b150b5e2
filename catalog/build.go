package catalog

import (
	_ "embed"
	"regexp"
	"strings"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/yamlfile"
)

const (
	defaultTimeout = 30 * time.Second
	// MaxTimeout is the longest time limit that a tool can have.
	MaxTimeout = 10 * time.Minute
)

var (
	//go:embed catalog.schema.json
	formatSchema []byte
	format       = yamlfile.NewFormat(formatSchema)
)

// A loader holds what the tools of one catalog share.
type loader struct {
	catalog     *Catalog
	timeout     time.Duration
	identities  []identity
	access      map[string]rule
	noArguments *yamlfile.Node
	names       map[string]*yamlfile.Node // by portable spelling

	// Equal sources are compiled once.
	expressions map[string]*expression
	schemas     map[string]*jsonschema.Schema
}

// Load reads a catalog. The error is a [yamlfile.Mistakes] that holds all that
// is wrong with it. The file's name is only for those messages.
func Load(file string, data []byte) (*Catalog, error) {
	f := yamlfile.Parse(file, data)
	f.Validate(format)
	root := f.Root
	c := &Catalog{
		Name:         root.Get("name").Text(),
		Instructions: strings.TrimSpace(root.Get("instructions").Text()),
		spellings:    map[string]*Tool{},
	}
	l := &loader{
		catalog:     c,
		timeout:     loadTimeout(root.Get("timeout"), defaultTimeout),
		access:      map[string]rule{},
		noArguments: yamlfile.Parse(file, []byte(noArguments)).Root,
		names:       map[string]*yamlfile.Node{},
		expressions: map[string]*expression{},
		schemas:     map[string]*jsonschema.Schema{},
	}
	for _, n := range root.Get("identityArguments").Members() {
		l.identities = append(l.identities, identity{n.Key, l.callerExpression(n, "an identity argument")})
	}
	for _, n := range root.Get("access").Members() {
		l.access[n.Key] = loadRule(n, l.callerExpression(n.Get("require"), "an access rule"), "forbidden")
	}
	for _, n := range root.Get("tools").Items() {
		if n.Kind() == '{' {
			c.Tools = append(c.Tools, l.loadTool(n))
		}
	}
	if err := f.Err(); err != nil {
		return nil, err
	}
	for _, t := range c.Tools {
		if err := c.render(t); err != nil {
			t.input.Mistakef("%s cannot be listed: %v", t.Name, err)
			return nil, f.Err()
		}
		t.input = nil
	}
	return c, nil
}

func loadTimeout(n *yamlfile.Node, fallback time.Duration) time.Duration {
	if n == nil {
		return fallback
	}
	timeout, err := time.ParseDuration(strings.ReplaceAll(n.Text(), " ", ""))
	if err != nil || timeout < time.Millisecond || timeout > MaxTimeout {
		n.Mistakef("timeout %s must be a time with its unit, such as 500ms, 30s or 2m, and at most 10m", n.JSON())
	}
	return timeout
}

var toolName = regexp.MustCompile(`^[\w.-]{1,128}$`)

// register makes t answer to a name or an alias, and to its portable spelling.
func (l *loader) register(t *Tool, n *yamlfile.Node) {
	name := n.Text()
	portable := PortableName(name)
	switch first := l.names[portable]; {
	case !toolName.MatchString(name):
		n.Mistakef("the name %q must be 1 to 128 letters, digits, dots, hyphens or underscores", name)
	case name == "initialize" || name == "ping": // MCP's other methods hold a slash
		n.Mistakef("the name %q is a method of MCP: choose another", name)
	case first.Text() == name:
		n.Mistakef("the name %q is already used on line %d: rename one", name, first.Line)
	case first != nil:
		n.Mistakef("the name %q is already used on line %d, counting dots as underscores: rename one", name, first.Line)
	default:
		l.names[portable] = n
		l.catalog.dotted = l.catalog.dotted || name != portable
		l.catalog.spellings[name], l.catalog.spellings[portable] = t, t
	}
}
