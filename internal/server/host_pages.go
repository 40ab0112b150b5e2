package server

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"

	"mcpgate/envoy"
	"mcpgate/gate/identity"
	"mcpgate/host/api"
	"mcpgate/internal/server/config"
)

const (
	hostPagesPort = 9004
	// pagesPerSecond is for each address, and leaves room for an office or a load balancer behind one.
	pagesPerSecond = 100
)

// HostPagesBeside returns where a processor serves the host's pages, unless it is told otherwise.
func HostPagesBeside(processor envoy.Address) envoy.Address {
	switch {
	case processor.Socket != "":
		processor.Socket += ".pages"
	case processor.Port != 0:
		processor.Port = hostPagesPort
	}
	return processor
}

// pageRoutes returns the host's pages, if an endpoint uses the host. An endpoint keeps a path that lies among them.
func pageRoutes(endpoints []config.Endpoint) (pages envoy.PageRoutes) {
	if (&config.Config{Endpoints: endpoints}).HostPath() == "" {
		return pages
	}
	pages.Paths = api.PagePaths
	for _, e := range endpoints {
		for _, path := range e.Paths() {
			start, _, _ := strings.Cut(path, "{")
			if slices.ContainsFunc(pages.Paths, func(page string) bool {
				return start == page || page[len(page)-1] == '/' && strings.HasPrefix(start, page)
			}) {
				pages.Except = append(pages.Except, start)
			}
		}
	}
	slices.Sort(pages.Except)
	pages.Except = slices.Compact(pages.Except)
	return pages
}

// behindProxy gives pages the client's address, which only the proxy can have set, and limits each address.
// These requests do not pass the gate, which would have to hold a whole download in memory.
func behindProxy(pages http.Handler) http.Handler {
	limits := otter.Must(&otter.Options[string, *rate.Limiter]{
		MaximumSize: 100_000, ExpiryCalculator: otter.ExpiryAccessing[string, *rate.Limiter](time.Minute),
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		address, _ := netip.ParseAddr(r.Header.Get(api.AddressHeader))
		limit, _ := limits.ComputeIfAbsent(identity.Network(address), func() (*rate.Limiter, bool) {
			return rate.NewLimiter(pagesPerSecond, 5*pagesPerSecond), false
		})
		if !limit.Allow() {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "Too many requests from your address. Try again in a moment.", http.StatusTooManyRequests)
			return
		}
		r.RemoteAddr = netip.AddrPortFrom(address, 0).String()
		pages.ServeHTTP(w, r)
	})
}
