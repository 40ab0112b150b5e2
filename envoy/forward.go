package envoy

import (
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/relay"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// Our configuration's own errors find the JSON-RPC id in the stream's dynamic metadata, under these names.
const (
	MetadataNamespace = "mcpgate"
	MetadataID        = "id"
)

// FitsMetadata reports whether a JSON-RPC id may go there.
func FitsMetadata(id jsontext.Value) bool { return len(id) <= 256 && utf8.Valid(id) }

// ForwardHeaders are those that an adapter sets, to have Envoy send r in place of the
// client's request. Only our own configuration chooses a cluster by a header.
func ForwardHeaders(r *upstream.Request, choosesCluster bool) mcpcore.Headers {
	set := append(make(mcpcore.Headers, 0, len(r.Headers)+6), r.Headers...)
	set.Add(":method", r.Method)
	set.Add(":path", r.Target)
	set.Add("x-envoy-upstream-rq-timeout-ms", strconv.FormatInt(r.Timeout.Milliseconds(), 10))
	if choosesCluster {
		set.Add(relay.ClusterHeader, r.Cluster)
		set.Add("x-forwarded-proto", "http") // Envoy finds no route without it. The route removes both.
	}
	return set
}
