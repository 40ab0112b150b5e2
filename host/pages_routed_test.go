package host

import (
	"slices"
	"strings"
	"testing"

	"mcpgate/host/api"
)

func TestTheProxyIsToldOfEveryPage(t *testing.T) {
	t.Parallel()
	for _, part := range start(t, Options{}).parts.All {
		for pattern := range part.Pages {
			path := strings.TrimSuffix(pattern[strings.IndexByte(pattern, '/'):], "{$}")
			covers := func(routed string) bool {
				return path == routed || strings.HasSuffix(routed, "/") && strings.HasPrefix(path, routed)
			}
			if !slices.ContainsFunc(api.PagePaths, covers) {
				t.Errorf("api.PagePaths lacks %s", pattern)
			}
		}
	}
}
