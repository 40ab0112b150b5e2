package main

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"mcpgate/internal/openapi"
)

// importAuth is what the flags say of who may call.
type importAuth struct{ mode, identify, actorID string }

var dottedField = regexp.MustCompile(`^[^.\s]+(\.[^.\s]+)*$`)

func (a importAuth) check() error {
	switch {
	case a.mode != "" && a.mode != "none":
		return errors.New("--auth takes only none: use --identify PATH, or write OAuth or SPIFFE in the config as docs/authentication.md shows")
	case a.mode != "" && a.identify != "":
		return errors.New("--auth none and --identify contradict each other: remove one")
	case !dottedField.MatchString(a.actorID):
		return errors.New("--actor-id must be a field's name, or names joined by dots, such as user.id")
	}
	return nil
}

// unsetRoute stands in until the user names a route. No API serves it, so no key is accepted.
const unsetRoute = "/replace-with-the-route-that-identifies-a-caller"

// settle returns the config's auth, and what to tell the user of it. It opens
// the endpoint only when told to.
func (a importAuth) settle(spec *openapi.Spec, upstream *url.URL) (auth, advice string, _ error) {
	if a.mode == "none" {
		return "auth: none # Anyone who reaches the gateway may call.", "anyone who reaches the gateway", nil
	}
	path, origin := spec.IdentifyPath(), " (a guess; --identify and --actor-id set it)"
	if a.identify != "" {
		// People copy the route with the base path, or the whole address, as often as without.
		path, origin = "/"+strings.TrimPrefix(strings.TrimSpace(a.identify), "/"), ""
		for _, prefix := range []string{"/" + upstream.String(), upstream.EscapedPath()} {
			if rest, below := strings.CutPrefix(path, prefix+"/"); below {
				path = "/" + rest
				break
			}
		}
		if parsed, err := url.Parse(path); err != nil || parsed.EscapedPath() != path || strings.Contains(path, "//") {
			return "", "", fmt.Errorf("--identify must be a path below %s with no query, such as /me; for another service's route, set auth.identify.url in the config", upstream)
		}
	}
	advice = fmt.Sprintf("those whose bearer key GET %s accepts, known by its %q%s", path, a.actorID, origin)
	if path == "" {
		path, advice = unsetRoute, "nobody yet. Import again with --identify PATH or --auth none, or edit auth in the config."
	}
	return fmt.Sprintf(`# A caller's bearer key is shown to this route, and then sent with the call.
    # For OAuth or SPIFFE instead, see docs/authentication.md.
    auth:
      identify:
        path: %s
        actor: {id: %s}`, yamlWord(path), yamlWord(a.actorID)), advice, nil
}

func configText(name string, upstream *url.URL, auth string) []byte {
	return fmt.Appendf(nil, `endpoints:
  - name: %s
    path: /mcp
    catalog: catalog.yaml
    upstream:
      url: %s
    %s
`, yamlWord(name), yamlWord(upstream.String()), auth)
}

var plainYAML = regexp.MustCompile(`^[A-Za-z/]([\w./:-]*[\w/])?$`)

// yamlWord quotes all but what is plainly text.
func yamlWord(text string) string {
	if word := strings.ToLower(text); plainYAML.MatchString(text) && word != "null" && word != "true" && word != "false" {
		return text
	}
	return fmt.Sprintf("%q", text)
}
