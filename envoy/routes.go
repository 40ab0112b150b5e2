package envoy

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
)

// Routes are the part of Envoy's routes that depends on the endpoints.
type Routes struct {
	RequestLimits RequestLimits
	HostPages     PageRoutes
}

// RequestLimits has the largest request body, by path, of each endpoint that has raised it.
// A segment in braces stands for any.
type RequestLimits map[string]int

// PageRoutes are requests that anyone may make. They bypass the processor.
type PageRoutes struct {
	// Paths are exact, but for one that ends in a slash.
	Paths []string
	// Except are prefixes among those paths that stay the processor's.
	Except []string
}

// Equal reports whether Envoy would route alike.
func (r Routes) Equal(other Routes) bool {
	return maps.Equal(r.RequestLimits, other.RequestLimits) &&
		slices.Equal(r.HostPages.Paths, other.HostPages.Paths) && slices.Equal(r.HostPages.Except, other.HostPages.Except)
}

var anySegment = regexp.MustCompile(`\\\{\w+\\\}`)

// pathPattern matches an endpoint's path, with or without a slash at its end.
func pathPattern(path string) string {
	return anySegment.ReplaceAllString(regexp.QuoteMeta(path), "[^/]+") + "/?"
}

// ReplaceRoutes gives a running Envoy the routes of c, through its [Setup.RoutesFile].
func (c Config) ReplaceRoutes(file string) error { return c.replace(file, "routes") }

// Routes returns those that Envoy last took from its [Setup.RoutesFile]. They are the version of that file, in JSON.
func (a Admin) Routes(ctx context.Context) (routes Routes, _ error) {
	var dump struct {
		Configs []struct {
			Version string `json:"version_info"`
		} `json:"configs"`
	}
	if err := a.readJSON(ctx, "/config_dump?resource=dynamic_route_configs&mask=version_info", &dump); err != nil {
		return routes, err
	}
	if len(dump.Configs) == 0 {
		return routes, errors.New("it has not loaded its routes")
	}
	err := json.Unmarshal([]byte(dump.Configs[0].Version), &routes)
	return routes, err
}
