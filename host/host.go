// Package host is an MCP server on which agents publish tools of their own, and call them at once.
//
// It serves the gate, on a private socket, and believes the headers in which that says who calls.
package host

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/host/admin"
	"mcpgate/host/api"
	"mcpgate/host/billing"
	"mcpgate/host/claim"
	"mcpgate/host/database"
	"mcpgate/host/document"
	"mcpgate/host/jobs"
	"mcpgate/host/login"
	"mcpgate/host/registry"
	"mcpgate/host/run"
	"mcpgate/host/runner"
	"mcpgate/host/status"
	"mcpgate/host/tenant"
	"mcpgate/host/tool"
	"mcpgate/internal/egress"
	"mcpgate/mcpcore"
)

// Options configure a [Host]. Only StateDir or Database is required.
type Options struct {
	// Database is a postgres:// URL, or an SQLite file. The default is host/host.db in StateDir.
	Database string
	StateDir string
	// SecretKeys are the master keys, newest first, with commas. With SQLite, the default is the file master.key beside the database.
	SecretKeys string
	// AdminKey opens admin.*, which is off without one.
	AdminKey string

	// PublicURL is the origin that clients reach, and MCPPath the endpoint's path on it, by default /mcp.
	PublicURL, MCPPath string
	SupportURL         string

	// NoKeys is set if no endpoint takes tenants' keys. Then nobody can sign in by OAuth, or sign up on its page.
	NoKeys bool
	// Signup is open by default.
	Signup tenant.Policy
	// SignupsPerHour limits each address but those in FleetIPs. Zero means 5.
	SignupsPerHour int
	FleetIPs       []netip.Prefix
	PlanFile       string

	// Mail is for the claim link, which is not offered without it.
	Mail claim.MailOptions

	Stripe   billing.Settings
	Registry registry.Settings

	// Egress says what http tools may reach. They never reach the host of PublicURL.
	Egress egress.Options
	Runner runner.Service
	// WaitLimits follow the gate's limits, which a reload can change.
	WaitLimits func() api.WaitLimits

	Version string
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// A Host is safe for concurrent use.
type Host struct {
	*Store
	adminKey admin.Key
	server   mcpcore.Server
	log      *slog.Logger
	jobs     *jobs.Queue
	waits    *api.Waits
	metrics  metrics
	parts    api.Parts
	builtin  builtinTools
	tools    *tool.Service
	runs     *run.Service
	status   *status.Service
	billing  *billing.Service
	login    *login.Service
	// publicURL has no slash at its end. It is empty if it is not known.
	publicURL string

	documents *document.Service
	// Each of these returns once its work has ended.
	stopChores, stopJobs func()
}

// EgressOptions are Egress, with the host's own name and its database refused.
func (o Options) EgressOptions() egress.Options {
	if public, err := url.Parse(o.PublicURL); err == nil && public.Hostname() != "" {
		o.Egress.OwnHosts = append(slices.Clip(o.Egress.OwnHosts), public.Hostname())
		if public.Port() != "" { // the usual ports may be shared with other sites, behind a CDN
			o.Egress.Forbidden = append(slices.Clip(o.Egress.Forbidden), public.Host)
		}
	}
	o.Egress.Forbidden = slices.Concat(o.Egress.Forbidden, database.Addresses(o.Database))
	return o.Egress
}

// egressForStrangers leaves out the private hosts that tools may reach, unless anyone can sign up and publish such a tool.
func (o Options) egressForStrangers() egress.Options {
	if cmp.Or(o.Signup, tenant.Open) != tenant.Open {
		o.Egress.Allow = nil
	}
	return o.EgressOptions()
}

// New opens the host's data, and starts its chores and jobs. The context is only that of starting.
func New(ctx context.Context, o Options) (*Host, error) {
	guard, err := egress.New(o.EgressOptions())
	if err != nil {
		return nil, err
	}
	adminKey, err := admin.NewKey(o.AdminKey)
	if err != nil {
		return nil, err
	}
	store, err := openStore(ctx, o)
	if err != nil {
		return nil, err
	}
	h := &Host{
		Store: store, adminKey: adminKey, server: mcpcore.Server{Name: "mcpgate-host", Version: o.Version}, publicURL: strings.TrimRight(o.PublicURL, "/"),
		log: cmp.Or(o.Log, slog.Default()), metrics: newMetrics(o.Metrics, store.Tenants), waits: api.NewWaits(store.DB, o.WaitLimits),
	}
	if h.jobs, err = jobs.New(h.DB, int(tool.JobsAtOnce(h.Plans.ConcurrentCallsPerHost)), h.log); err != nil {
		return nil, errors.Join(err, h.DB.Close())
	}
	if err := h.addParts(ctx, o, guard); err != nil {
		return nil, errors.Join(err, h.DB.Close())
	}
	h.builtin = newBuiltinTools(h.parts.Tools())
	if h.stopJobs, err = h.jobs.Start(); err != nil {
		return nil, errors.Join(err, h.DB.Close())
	}
	h.stopChores = h.startChores()
	return h, nil
}

// Handler serves POST /mcp and GET /identify.
func (h *Host) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /mcp", h.serveMCP)
	mux.HandleFunc("GET /identify", h.serveIdentify)
	return mux
}

// Pages serves what anyone may open. It believes nothing of a request but RemoteAddr.
func (h *Host) Pages() http.Handler {
	mux := http.NewServeMux()
	for _, part := range h.parts.All {
		for pattern, page := range part.Pages {
			mux.Handle(pattern, page)
		}
	}
	return mux
}

// EndWaits answers the calls that only wait, so that a host which is stopping need not wait for them.
func (h *Host) EndWaits() { h.waits.End() }

// Close is for when no request is under way.
func (h *Host) Close() error {
	h.stopChores()
	h.stopJobs()
	h.tools.Close()
	h.documents.Close()
	return h.DB.Close()
}

// listTools returns the definitions that a tenant is shown.
func (h *Host) listTools(ctx context.Context, caller *api.Caller) ([]jsontext.Value, error) {
	published, err := h.tools.Listed(ctx, caller)
	return h.callable(caller, append(h.builtin.listed, published...)), err
}
