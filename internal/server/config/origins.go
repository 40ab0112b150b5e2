package config

import (
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"mcpgate/internal/yamlfile"
)

var hostName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// origins reads hosts. A scheme or a port is refused, not dropped: the gateway
// compares hosts alone, so it would allow more than the file says.
func origins(list *yamlfile.Node) []string {
	var hosts []string
	for _, n := range list.Items() {
		host := strings.Trim(strings.ToLower(n.Text()), " []")
		if _, err := netip.ParseAddr(host); err == nil || hostName.MatchString(host) {
			hosts = append(hosts, host)
			continue
		}
		if !strings.Contains(host, "://") {
			host = "//" + host
		}
		if parsed, err := url.Parse(host); err == nil && hostName.MatchString(parsed.Hostname()) {
			n.Mistakef("origins are hosts, allowed on any scheme and port: write %s for %q", parsed.Hostname(), n.Text())
		} else {
			n.Mistakef("the origin %q must be one host in ASCII, such as app.example.com, with no wildcard", n.Text())
		}
	}
	return hosts
}
