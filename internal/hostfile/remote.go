package hostfile

import (
	"cmp"
	"encoding/base64"
	"errors"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"mcpgate/catalog"
)

var (
	errSSE = errors.New("it uses the old HTTP+SSE transport, which the gateway does not speak: " +
		`give the server's Streamable HTTP URL, often /mcp, with "type": "http"`)
	errSelf = errors.New("it points at this gateway, which would call itself")

	ssePath = regexp.MustCompile(`/sse/?($|[?#])`)
	// urlParts splits a URL into its scheme, user, host, path and query. The start may be one reference.
	urlParts = regexp.MustCompile(`^(?:((?i:https?)://)(?:([^/?#]*)@)?([^/?#]+)|(\x00[^/?#]*))([^?#]*)(?:\?([^#]*))?`)
)

// remote converts a server that has a URL.
func (c *converter) remote(address template, headers map[string]template) (Source, error) {
	parts := urlParts.FindStringSubmatch(address)
	if parts == nil || !hasReference(address) && !isValidURL(address) {
		return Source{}, errors.New("its url is not a valid http:// or https:// one")
	}
	if c.isThisGateway(address) {
		return Source{}, errSelf
	}
	scheme, user, host, path, query := parts[1], parts[2], parts[3]+parts[4], parts[5], parts[6]
	if user != "" {
		if err := addBasicAuth(headers, user); err != nil {
			return Source{}, err
		}
	}
	source := Source{Name: c.name, Headers: map[string]string{}}
	source.URL = render(scheme + c.hideUnless(isName(host) || host[0] == '[', host, "host") + c.urlPath(path) + c.urlQuery(query))

	var seen []string
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		value := strings.TrimSpace(headers[name])
		switch lower := strings.ToLower(name); {
		case !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(render(value)):
			return Source{}, errors.New("one of its headers is not a name with one line of text")
		case slices.Contains(seen, lower):
			return Source{}, errors.New("it has the header " + name + " twice")
		case catalog.OwnedHeader(name) || lower == "accept" || lower == "last-event-id" || strings.HasPrefix(lower, "mcp-"):
			c.notef("its header %s is left out, since the gateway sets it", name)
		case value != "":
			source.Headers[name], seen = render(c.headerValue(name, value)), append(seen, lower)
		}
	}
	if len(source.Headers) == 0 && !strings.Contains(source.URL, "${") && !isLoopback(address) {
		c.notef("it has no credential; if the host signs in to it with OAuth, the gateway cannot, so give it a token in headers")
	}
	return source, nil
}

func isValidURL(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return false
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16)
	return err == nil && port > 0
}

// addBasicAuth sends a URL's user and password as an HTTP client would, since a config's URL cannot hold them.
func addBasicAuth(headers map[string]template, user template) error {
	plain, err := url.PathUnescape(user)
	if err != nil || hasReference(user) {
		return errors.New("its url has a user or a password that cannot be read: send them in an Authorization header")
	}
	for name := range headers {
		if strings.EqualFold(name, "Authorization") {
			return nil
		}
	}
	if !strings.Contains(plain, ":") {
		plain += ":"
	}
	headers["Authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(plain))
	return nil
}

func (c *converter) urlPath(path template) template {
	segments := strings.Split(path, "/")
	afterSecretWord := false
	for i, segment := range segments {
		namesSecret := secretWord.MatchString(segment)
		plain := !afterSecretWord && (namesSecret || isWords(segment) && !strings.Contains(segment, "="))
		segments[i], afterSecretWord = c.hideUnless(plain, segment, "path"), namesSecret
	}
	return strings.Join(segments, "/")
}

var (
	parameterName = regexp.MustCompile(`^[A-Za-z][A-Za-z_.-]{0,30}$`)
	// unencoded matches what a host encodes before it sends a query. The gateway sends one as it is written.
	unencoded = regexp.MustCompile(`[^\x00!-~]`)
)

// urlQuery keeps only the parameters' names.
func (c *converter) urlQuery(query template) template {
	if query == "" {
		return ""
	}
	parameters := strings.Split(unencoded.ReplaceAllStringFunc(query, url.PathEscape), "&")
	for i, parameter := range parameters {
		name, value, _ := strings.Cut(parameter, "=")
		if parameterName.MatchString(name) && strings.Trim(value, "=") != "" {
			parameters[i] = name + "=" + c.hide(value, name)
		} else {
			parameters[i] = c.hide(parameter, "query")
		}
	}
	return "?" + strings.Join(parameters, "&")
}

// isThisGateway takes each variable to have its default.
func (c *converter) isThisGateway(address template) bool {
	address = marked.ReplaceAllStringFunc(address, func(reference string) string { return c.variables.values[strings.Trim(reference, mark)] })
	u, err := url.Parse(address)
	return err == nil && isLoopback(address) && u.Port() == c.port
}

func isLoopback(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip := net.ParseIP(u.Hostname())
	return strings.EqualFold(u.Hostname(), "localhost") || ip.IsLoopback() || ip.IsUnspecified()
}
