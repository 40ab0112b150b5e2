package diff

import (
	"regexp"
	"strings"
)

// A route is a tool's method and path, and its fixed query.
type route struct{ path, query string }

// routeOf is zero for a tool with an answer.
func routeOf(gates settings) route {
	path, query, _ := strings.Cut(as[string](gates["route"]), "?")
	return route{strings.TrimSuffix(path, "/"), query}
}

var parameter = regexp.MustCompile(`\{[^}]*\}`)

// reaches returns a test for the routes that r's arguments can spell.
func (r route) reaches() func(route) bool {
	var pattern strings.Builder
	parameters := parameter.FindAllString(r.path, -1)
	for i, literal := range parameter.Split(r.path, -1) {
		switch pattern.WriteString(regexp.QuoteMeta(literal)); {
		case i == len(parameters):
		case strings.HasSuffix(parameters[i], "...}"):
			pattern.WriteString(".+")
		default:
			pattern.WriteString("[^/]+")
		}
	}
	spells := regexp.MustCompile("^" + pattern.String() + "$")
	return func(other route) bool {
		apart := r.query != "" && other.query != "" && r.query != other.query
		return other.path != "" && !apart && spells.MatchString(other.path)
	}
}
