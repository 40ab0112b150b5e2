package envoy

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json"
)

// A Setup is what the processor must know of an Envoy to change its clusters and routes.
// Envoy's configuration holds it as the node's metadata.
type Setup struct {
	// ClustersFile and RoutesFile are the files that Envoy watches, or "" for what is fixed.
	ClustersFile, RoutesFile string
	// Notary is where Envoy reaches the notary.
	Notary Address
	// ClientCertificates is set if Envoy asks clients for certificates.
	ClientCertificates bool
	// Module is the file of the module, if the gate runs inside Envoy.
	Module string
}

// Setup returns the setup that Envoy was started with.
func (a Admin) Setup(ctx context.Context) (Setup, error) {
	var info struct {
		Node struct {
			Metadata Setup `json:"metadata"`
		} `json:"node"`
	}
	err := a.readJSON(ctx, "/server_info", &info)
	return info.Node.Metadata, err
}

// Clusters returns the clusters that are ready for calls, by name. Each is true if it has an address to send them to.
func (a Admin) Clusters(ctx context.Context) (map[string]bool, error) {
	var list struct {
		Clusters []struct {
			Name  string     `json:"name"`
			Hosts []struct{} `json:"host_statuses"`
		} `json:"cluster_statuses"`
	}
	err := a.readJSON(ctx, "/clusters?format=json", &list)
	resolved := map[string]bool{}
	for _, cluster := range list.Clusters {
		resolved[cluster.Name] = len(cluster.Hosts) > 0
	}
	return resolved, err
}

func (a Admin) readJSON(ctx context.Context, path string, into any) error {
	text, err := a.request(ctx, http.MethodGet, path)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), into)
}
