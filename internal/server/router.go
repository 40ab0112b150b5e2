package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcpgate/envoy"
	"mcpgate/internal/server/config"
)

// clusterWait is how long a reload waits for Envoy to take new clusters. After
// that the rest of the change applies, and their endpoints follow when they can.
const clusterWait = 2 * time.Second

// lookupWait is how long a reload waits for the address of a source's new host, so
// that its first calls succeed if DNS is well, and little is delayed if it is not.
const lookupWait = 250 * time.Millisecond

var errNoClientCertificates = errors.New("Envoy does not ask for client certificates: restart it with --tls-client-ca") //nolint:staticcheck // a name

var errForeignEnvoy = errors.New("the Envoy at --envoy-admin lacks the relay and the routes of this release: write its configuration again with `mcpgate envoy-config`, and restart it")

// A router is the Envoy that sends calls upstream, as a reload sees it.
type router interface {
	// prepare does what it can to have Envoy serve cfg. It returns false if it
	// has work left, and is to be called again even if no endpoint is held back.
	prepare(ctx context.Context, cfg *config.Config) (settled bool)
	// lacks says why Envoy cannot serve an endpoint, or returns nil.
	// Under sources, no upstream is a reason. Each call names its own, and fails unsent if Envoy lacks that.
	lacks(config.Endpoint) error
	// lacksUpstream says why the calls to an entry of sources cannot be sent, or returns nil.
	lacksUpstream(config.Upstream) error
}

// A fixedRouter is an Envoy that cannot be asked. It is taken to have been
// configured for the endpoints that the processor started with. It forwards only
// for a short form: the gate sends the calls of sources itself, so those may change.
type fixedRouter struct{ initial []config.Endpoint }

func (fixedRouter) prepare(context.Context, *config.Config) bool { return true }

func (r fixedRouter) lacks(e config.Endpoint) error {
	i := slices.IndexFunc(r.initial, func(old config.Endpoint) bool { return old.Path == e.Path })
	switch {
	case i < 0:
		return fmt.Errorf("there is no route for %s: update Envoy's configuration, and restart the processor", e.Path)
	case e.ShortForm && !r.initial[i].ShortForm:
		return fmt.Errorf("the route for %s was made for sources, and may lead anywhere: update Envoy's configuration, and restart the processor", e.Path)
	case e.ShortForm && e.Sources[0].Upstream.Cluster() != r.initial[i].Sources[0].Upstream.Cluster():
		return fmt.Errorf("the route for %s has another upstream or caFile: update Envoy's configuration, and restart the processor", e.Path)
	case e.Auth.SPIFFE != nil && !usesSPIFFE(r.initial):
		return errNoClientCertificates
	}
	return lacksLimit(requestLimits(r.initial), e)
}

func (r fixedRouter) lacksUpstream(u config.Upstream) error {
	if u.Notary && !uses(r.initial, envoy.NotaryCluster) {
		return errors.New("there is no route to the notary: update Envoy's configuration, and restart the processor")
	}
	return nil
}

func usesSPIFFE(endpoints []config.Endpoint) bool {
	return slices.ContainsFunc(endpoints, func(e config.Endpoint) bool { return e.Auth.SPIFFE != nil })
}

// A liveRouter is an Envoy with an admin socket. It routes every path to the
// processor and lets each call choose its cluster, so only clusters, request limits and pages change.
type liveRouter struct {
	admin envoy.Admin
	// startNotary, if set, starts the notary unless it is running.
	startNotary func() error
	// fail stops the server, if Envoy could serve no call at all.
	fail func(error)

	// setup, routes and active are what Envoy last reported. Until it has, they are what the initial config needs.
	setup  envoy.Setup
	routes envoy.Routes
	active map[string]bool // by cluster, whether it has an address
	// problems says, by name, why a cluster could not be given to Envoy.
	problems map[string]error

	// published is what the file of clusters holds.
	published []publishedCluster
	// serving returns the endpoints in service, whose clusters must stay.
	serving func() []config.Endpoint
}

// A publishedCluster stays for as long as a call that was checked under its config may choose it.
type publishedCluster struct {
	envoy.Cluster
	// unusedSince is zero while an endpoint has it.
	unusedSince time.Time
}

func newLiveRouter(admin envoy.Admin, initial []config.Endpoint, serving func() []config.Endpoint, startNotary func() error, fail func(error)) *liveRouter {
	r := &liveRouter{admin: admin, serving: serving, startNotary: startNotary, fail: fail, active: map[string]bool{}}
	r.setup.ClientCertificates, r.routes = usesSPIFFE(initial), routesOf(initial)
	for _, t := range targets(initial) {
		r.active[t.Cluster()] = true
	}
	return r
}

func (r *liveRouter) lacks(e config.Endpoint) error {
	switch {
	case e.Auth.SPIFFE != nil && !r.setup.ClientCertificates:
		return errNoClientCertificates
	case e.ShortForm:
		return cmp.Or(r.lacksUpstream(e.Sources[0].Upstream), lacksLimit(r.routes.RequestLimits, e))
	}
	return lacksLimit(r.routes.RequestLimits, e)
}

func (r *liveRouter) lacksUpstream(u config.Upstream) error {
	switch cluster := u.Cluster(); {
	case r.problems[cluster] != nil:
		return r.problems[cluster]
	case !r.isActive(cluster):
		return errors.New("its upstream is not ready in Envoy: look for a slow DNS lookup, or a warning from Envoy")
	}
	return nil
}

func (r *liveRouter) prepare(ctx context.Context, cfg *config.Config) (settled bool) {
	ctx, cancel := context.WithTimeout(ctx, clusterWait)
	defer cancel()
	r.problems = map[string]error{}
	if err := r.update(ctx, cfg); err != nil {
		for _, t := range targets(cfg.Endpoints) {
			if cluster := t.Cluster(); !r.isActive(cluster) {
				r.problems[cluster] = fmt.Errorf("cannot give Envoy its upstream: %w", err)
			}
		}
		return false
	}
	if !r.routes.Equal(routesOf(cfg.Endpoints)) { // a path that is going out of service has its limit still
		return false
	}
	return !slices.ContainsFunc(r.published, func(c publishedCluster) bool { return !uses(cfg.Endpoints, c.Name) })
}

func uses(endpoints []config.Endpoint, cluster string) bool {
	return slices.ContainsFunc(targets(endpoints), func(t target) bool { return t.Cluster() == cluster })
}

// update publishes the routes and the clusters of cfg, and waits until Envoy has them.
func (r *liveRouter) update(ctx context.Context, cfg *config.Config) error {
	setup, err := r.admin.Setup(ctx)
	if err != nil {
		return err
	}
	if setup == (envoy.Setup{}) {
		r.fail(errForeignEnvoy)
		return errForeignEnvoy
	}
	r.setup = setup
	if err := r.readActive(ctx); err != nil {
		return err
	}
	if setup.ClustersFile == "" {
		return errors.New("its clusters are fixed: write its configuration with envoy-config --out, and restart it")
	}
	if err := r.publishRoutes(ctx, slices.Concat(r.serving(), cfg.Endpoints)); err != nil {
		return err
	}
	before, lookupDeadline := r.active, time.Now().Add(lookupWait)
	if err := r.publish(slices.Concat(cfg.Endpoints, r.serving())); err != nil {
		return err
	}
	for (r.awaitsEnvoy() || r.awaitsLookup(before) && time.Now().Before(lookupDeadline)) && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
		_ = r.readActive(ctx) // The endpoints that Envoy lacks by the deadline are held back.
	}
	return nil
}

func (r *liveRouter) readActive(ctx context.Context) error {
	active, err := r.admin.Clusters(ctx)
	if err == nil {
		r.active = active
	}
	return err
}

func (r *liveRouter) awaitsEnvoy() bool {
	return slices.ContainsFunc(r.published, func(c publishedCluster) bool { return !r.isActive(c.Name) })
}

// awaitsLookup reports whether a cluster that Envoy did not have before still has no address.
func (r *liveRouter) awaitsLookup(before map[string]bool) bool {
	for cluster, resolved := range r.active {
		if _, old := before[cluster]; !old && !resolved {
			return true
		}
	}
	return false
}

func (r *liveRouter) isActive(cluster string) bool {
	_, active := r.active[cluster]
	return active
}

// publish writes the clusters of the endpoints, and those that calls in flight may still choose.
func (r *liveRouter) publish(endpoints []config.Endpoint) error {
	var next []publishedCluster
	for _, t := range targets(endpoints) {
		cluster, err := t.cluster(r.setup.Notary)
		if t.Notary && r.startNotary != nil {
			err = r.startNotary()
		}
		if err != nil {
			r.problems[t.Cluster()] = err
			continue
		}
		next = append(next, publishedCluster{Cluster: cluster})
	}
	for _, old := range r.published {
		if old.unusedSince.IsZero() {
			old.unusedSince = time.Now()
		}
		if !uses(endpoints, old.Name) && time.Since(old.unusedSince) < maxCallDuration {
			next = append(next, old)
		}
	}
	if slices.Equal(next, r.published) && !r.awaitsEnvoy() {
		return nil
	}

	var clusters []envoy.Cluster
	for _, c := range next {
		clusters = append(clusters, c.Cluster)
	}
	if err := envoy.ReplaceClusters(r.setup.ClustersFile, clusters); err != nil {
		return err
	}
	r.published = next
	return nil
}
