package pages

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/api"
	"mcpgate/host/plan"
	"mcpgate/host/tenant"
	"mcpgate/internal/connect"
)

//go:embed *.tmpl
var guideFiles embed.FS

var guides = template.Must(template.ParseFS(guideFiles, "*.tmpl"))

// unknownOrigin stands for a public URL that is not set. A request's own Host header is not believed.
const unknownOrigin = "https://this-host.invalid"

// A site is what both guides say of where the host is, and who may join it.
type site struct {
	Options
	Origin, Endpoint string
	// LoginEndpoint is empty if the host has no OAuth.
	LoginEndpoint string
	Closed        bool
}

func (o Options) site() site {
	origin := cmp.Or(o.PublicURL, unknownOrigin)
	s := site{Options: o, Origin: origin, Endpoint: origin + o.MCPPath, Closed: o.Signup == tenant.Closed}
	for _, part := range o.Parts.All {
		for pattern := range part.Pages {
			if strings.Contains(pattern, "/login/") {
				s.LoginEndpoint = origin + api.LoginPath
			}
		}
	}
	return s
}

func writeGuide(name string, data any) []byte {
	var text bytes.Buffer
	return must(&text, guides.ExecuteTemplate(&text, name, data)).Bytes()
}

func decode[T any](result jsontext.Value) (value T) {
	err := json.Unmarshal(result, &value)
	return must(value, err)
}

// A quickstart is the result of host.quickstart, with or without a topic.
type quickstart struct {
	Topic         string   `json:"topic"`
	Steps         []string `json:"steps"`
	TryBeforeCall string   `json:"try_before_call"`
	Starter       struct {
		Publish jsontext.Value `json:"publish_call"`
		Test    jsontext.Value `json:"test_call"`
		Call    jsontext.Value `json:"call"`
	} `json:"starter_tool"`
	Sandbox struct {
		Rules  []string          `json:"rules"`
		Module map[string]string `json:"mcphost"`
	} `json:"sandbox_api"`
	Topics []string `json:"topics"`
}

type planList struct {
	Plans []plan.Plan `json:"plans"`
	Mode  string      `json:"billing_mode"`
}

// Quotas are those that every plan has.
func (l planList) Quotas() []plan.Quota { return slices.Sorted(maps.Keys(l.Plans[0].Limits)) }

type toolLine struct{ Name, Arguments, Description string }

// overview is /llms.txt.
func (o Options) overview() []byte {
	first := decode[quickstart](o.ask("host.quickstart", `{}`))
	var topics []quickstart
	for _, topic := range first.Topics {
		topics = append(topics, decode[quickstart](o.ask("host.quickstart", fmt.Sprintf(`{"topic":%q}`, topic))))
	}
	var tools []toolLine
	for _, tool := range o.Parts.Tools() {
		if tool.Scope != api.Admin {
			tools = append(tools, toolLine{tool.Name, argumentsOf(tool), tool.Description})
		}
	}
	return writeGuide("llms.txt.tmpl", struct {
		site
		First   quickstart
		Topics  []quickstart
		Tools   []toolLine
		Billing planList
	}{o.site(), first, topics, tools, decode[planList](o.ask("billing.plans", `{}`))})
}

func argumentsOf(tool *api.Tool) string {
	var names []string
	for _, name := range tool.Input.PropertyOrder {
		if !slices.Contains(tool.Input.Required, name) {
			name += "?"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

type clientSetups struct {
	Name                string
	WithoutKey, WithKey connect.Setup
}

// installation is /llms-install.md. Its setups are those that mcpgate init prints.
func (o Options) installation() []byte {
	where := o.site()
	setup := func(client string, auth connect.Auth) connect.Setup {
		return must(connect.HostSetup(client, where.Endpoint, connect.HostOptions{
			Name: "mcpgate", Auth: auth, KeyVariable: "MCPGATE_API_KEY", Executable: "/path/to/mcpgate",
		}))
	}
	var clients []clientSetups
	for _, name := range connect.HostNames() {
		clients = append(clients, clientSetups{name, setup(name, connect.AuthNone), setup(name, connect.AuthKey)})
	}
	return writeGuide("llms-install.md.tmpl", struct {
		site
		Clients []clientSetups
	}{where, clients})
}
