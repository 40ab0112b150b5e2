// Package registry lists tenants in an MCP registry, under names that the operator has verified.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/publicsuffix"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/web"
	"mcpgate/internal/printable"
	"mcpgate/internal/serverjson"
)

// publishesPerHour spares the registry, which keeps every version.
const publishesPerHour = 10

// Options configure [Part].
type Options struct {
	DB       *database.DB
	Registry Settings
	// PublicURL has no slash at its end. MCPPath is the endpoint's path on it.
	PublicURL, MCPPath string
}

type service struct {
	Options
	client *client
}

// Part has host.registry.publish, the operator's tool that opens it, and each tenant's entry as a page.
func Part(o Options) (api.Part, error) {
	c, err := newClient(o.Registry)
	if c != nil && o.PublicURL == "" {
		err = errors.New("MCPHOST_PUBLIC_URL is not set, and an entry in the registry needs it")
	}
	s := &service{o, c}
	return api.Part{
		Tools: []*api.Tool{
			api.Define(api.Tool{
				Name: "host.registry.publish", Scope: api.ToolsWrite, Alias: true, Write: true,
				Description: "List your tenant in the public MCP registry, under a name that the operator has verified.",
			}, s.publish),
			api.Define(api.Tool{
				Name: "admin.tenant_verify_namespace", Scope: api.Admin, Write: true,
				Description: "Let a tenant publish to the registry under a name that it has shown you to be its own.",
			}, s.verify),
		},
		Pages:  map[string]http.HandlerFunc{"GET /.well-known/mcp/{tenant}/server.json": s.serveEntry},
		Export: s.export,
	}, err
}

type verifyArgs struct {
	Tenant string `json:"tenant" schema:"pattern: '^t_[a-z0-9]+$'"`
	Name   string `json:"domain_namespace" jsonschema:"Such as com.example or com.example/shop; empty withdraws it"`
}

type verified struct {
	Tenant   string     `json:"tenant"`
	Name     string     `json:"domain_namespace"`
	Verified bool       `json:"namespace_verified"`
	Record   *dnsRecord `json:"dns_record,omitzero"`
}

func (s *service) verify(ctx context.Context, _ *api.Caller, args verifyArgs) (verified, error) {
	result := verified{Tenant: args.Tenant}
	if given := strings.ToLower(strings.TrimSpace(args.Name)); given != "" {
		namespace, server, _ := strings.Cut(given, "/")
		name := namespace + "/" + cmp.Or(server, args.Tenant)
		if !serverjson.ValidName(name) || !strings.Contains(namespace, ".") {
			return result, fault.ArgsInvalid.Errorf("domain_namespace must be a reversed domain, perhaps with a name: com.example or com.example/shop").With("field", "domain_namespace")
		}
		if labels := strings.Split(namespace, "."); likenessToTLD(labels[len(labels)-1]) > likenessToTLD(labels[0]) {
			return result, fault.ArgsInvalid.Errorf("domain_namespace must be a reversed domain; for %s, give %s", namespace, serverjson.Reverse(namespace)).With("field", "domain_namespace")
		}
		result = verified{args.Tenant, name, true, s.client.recordFor(name)}
	}
	return result, s.DB.WriteAll(ctx, []string{args.Tenant, "registry"}, func(tx database.Session) error {
		return setName(ctx, tx, args.Tenant, result.Name)
	})
}

// likenessToTLD tells which end of a name is its top-level domain. Many words, such as app and shop, are one too.
func likenessToTLD(label string) int {
	switch _, isTLD := publicsuffix.PublicSuffix("name." + label); {
	case label == "com", label == "org", label == "net":
		return 2
	case isTLD:
		return 1
	}
	return 0
}

// setName keeps the tenant's entry only if the name stays.
func setName(ctx context.Context, tx database.Session, tenant, name string) error {
	if found, err := tx.Get(ctx, new(string), `SELECT id FROM tenants WHERE id = $1`, tenant); !found {
		return cmp.Or(err, error(fault.TenantNotFound.Errorf("there is no tenant %s; admin.tenants lists them", tenant)))
	}
	if _, err := tx.Exec(ctx, `DELETE FROM registry_entries WHERE tenant = $1 AND name <> $2`, tenant, name); err != nil || name == "" {
		return err
	}
	var holder string
	if found, err := tx.Get(ctx, &holder, `SELECT tenant FROM registry_entries WHERE name = $1 AND tenant <> $2`, name, tenant); found || err != nil {
		return cmp.Or(err, error(fault.InvalidParams.Errorf("the tenant %s has the name %s; withdraw it there first, or choose another", holder, name)))
	}
	_, err := tx.Exec(ctx, `INSERT INTO registry_entries (tenant, name) VALUES ($1, $2) ON CONFLICT DO NOTHING`, tenant, name)
	return err
}

type publishArgs struct {
	Description string `json:"description,omitzero" schema:"maxLength: 100"`
}

type published struct {
	Namespace    string            `json:"namespace"`
	Name         string            `json:"domain_namespace"`
	WellKnownURL string            `json:"well_known_url"`
	Entry        *serverjson.Entry `json:"server_json"`
}

type stored struct {
	Name  string `db:"name"`
	Entry []byte `db:"entry"`
}

func (s *service) publish(ctx context.Context, caller *api.Caller, args publishArgs) (none published, _ error) {
	if s.client == nil {
		return none, fault.RegistryDisabled.Errorf("this host publishes to no registry; ask its operator")
	}
	var last stored
	if found, err := s.DB.Get(ctx, &last, `SELECT name, entry FROM registry_entries WHERE tenant = $1`, caller.Tenant); !found {
		return none, cmp.Or(err, error(fault.NamespaceUnverified.Errorf("ask the operator to verify a domain of yours for the tenant %s", caller.Tenant)))
	}
	entry := s.nextEntry(caller.Tenant, last, args)
	if flaw := entry.Flaw(); flaw != nil {
		return none, fault.ArgsInvalid.Errorf("%s", flaw.Problem).With("field", flaw.Field)
	}
	if err := s.DB.Allow(ctx, database.Counter{Subject: caller.Tenant, Name: "entries in the registry", Window: time.Hour}, publishesPerHour); err != nil {
		return none, err
	}
	if err := s.client.publish(ctx, entry); err != nil {
		return none, err
	}
	encoded, err := json.Marshal(entry)
	if err != nil {
		return none, err
	}
	ctx = context.WithoutCancel(ctx) // the registry has it
	return published{caller.Tenant, entry.Name, s.PublicURL + "/.well-known/mcp/" + caller.Tenant + "/server.json", entry},
		s.DB.Write(ctx, caller.Tenant, func(tx database.Session) error {
			_, err := tx.Exec(ctx, `UPDATE registry_entries SET entry = $3 WHERE tenant = $1 AND name = $2`, caller.Tenant, entry.Name, encoded)
			return err
		})
}

// nextEntry meets two rules of the registry. It takes each version once, so the version is the time, which stays
// new even after a lost reply. It gives each URL to one name, so the URL has the name in a query that the host ignores.
func (s *service) nextEntry(tenant string, last stored, args publishArgs) *serverjson.Entry {
	var was serverjson.Entry
	_ = json.Unmarshal(last.Entry, &was) // there may be none
	entry := &serverjson.Entry{
		Name: last.Name, Version: fmt.Sprintf("1.0.%d", time.Now().UnixMicro()),
		Description: cmp.Or(printable.Line(args.Description), was.Description, "The tools of "+tenant),
	}
	entry.SetEndpoint(s.PublicURL+cmp.Or(s.MCPPath, "/mcp")+"?server="+url.QueryEscape(last.Name), "A key that "+last.Name+" has given you")
	return entry
}

func (s *service) serveEntry(w http.ResponseWriter, r *http.Request) {
	var entry []byte
	found, err := s.DB.Get(r.Context(), &entry, `SELECT entry FROM registry_entries JOIN tenants ON id = tenant
		WHERE tenant = $1 AND entry IS NOT NULL AND NOT disabled`, printable.Escape(strings.ToValidUTF8(r.PathValue("tenant"), "?")))
	switch {
	case err != nil:
		web.Notice(w, http.StatusServiceUnavailable, "Try again shortly", "The host cannot read its data.")
	case !found:
		web.Notice(w, http.StatusNotFound, "No such entry", "This tenant has published no entry to the registry.")
	default:
		web.Public(w, time.Minute)
		web.JSON(w, http.StatusOK, jsontext.Value(entry))
	}
}

func (s *service) export(ctx context.Context, tenant string, to api.Archive) error {
	var entry []byte
	if found, err := s.DB.Get(ctx, &entry, `SELECT entry FROM registry_entries WHERE tenant = $1 AND entry IS NOT NULL`, tenant); !found {
		return err
	}
	return to.Add("server.json", entry)
}
