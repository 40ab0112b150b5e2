package server

import (
	"context"
	"fmt"
	"maps"
	"time"

	"mcpgate/envoy"
	"mcpgate/internal/server/config"
	"mcpgate/mcpcore"
	"mcpgate/notary"
)

// routesFor returns the part of Envoy's configuration that its routes depend on.
func routesFor(endpoints []config.Endpoint) envoy.Config {
	return envoy.Config{NotaryPaths: []string{notary.KeysPath, notary.KeyPath}, Timeout: maxCallDuration, Routes: routesOf(endpoints)}
}

func routesOf(endpoints []config.Endpoint) envoy.Routes {
	return envoy.Routes{RequestLimits: requestLimits(endpoints), HostPages: pageRoutes(endpoints)}
}

// requestLimits gives a path the limit of the last endpoint that has it.
func requestLimits(endpoints []config.Endpoint) envoy.RequestLimits {
	limits := envoy.RequestLimits{}
	for _, e := range endpoints {
		for _, path := range e.Paths() {
			limits[path] = e.Limits.RequestBytes
		}
	}
	maps.DeleteFunc(limits, func(_ string, limit int) bool { return limit <= mcpcore.DefaultRequestBytes })
	return limits
}

// lacksLimit says why an Envoy with these limits would refuse requests that the endpoint takes.
func lacksLimit(limits envoy.RequestLimits, e config.Endpoint) error {
	if limit := max(limits[e.Path], mcpcore.DefaultRequestBytes); e.Limits.RequestBytes > limit {
		return fmt.Errorf("the route for %s takes requests of at most %s: update Envoy's configuration, and restart the processor", e.Path, mcpcore.Size(limit))
	}
	return nil
}

// publishRoutes gives Envoy the routes of the endpoints, and waits until it has them.
func (r *liveRouter) publishRoutes(ctx context.Context, endpoints []config.Endpoint) error {
	wanted := routesFor(endpoints)
	wanted.Module = r.setup.Module
	for written := false; r.setup.RoutesFile != ""; written = true {
		routes, err := r.admin.Routes(ctx)
		if err != nil {
			return err
		}
		r.routes = routes
		if routes.Equal(wanted.Routes) {
			break
		}
		if !written {
			if err := wanted.ReplaceRoutes(r.setup.RoutesFile); err != nil {
				return err
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
	return nil
}
