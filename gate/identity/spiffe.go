package identity

import (
	"slices"
	"strings"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
)

// WorkloadAttributes are those that the actor of a [SPIFFE] caller has.
var WorkloadAttributes = []string{"id", "trustDomain", "path", "namespace", "serviceAccount"}

// SPIFFE knows a workload by the client certificate that the proxy verified.
type SPIFFE struct {
	// Allow holds ids. One that ends in /* stands for all below it.
	Allow []string
}

// Credential is the certificate's URI. No header counts.
func (*SPIFFE) Credential(_ mcpcore.Headers, peer string) (string, *mcpcore.Error) { return peer, nil }

// Demand implements [Authenticator].
func (*SPIFFE) Demand(...string) *mcpcore.Error {
	return refuseWorkload("connect with a client certificate that holds a SPIFFE id, from an authority that the gateway's Envoy trusts")
}

// Identify implements [Authenticator]. The caller has no key, since an id is no secret.
func (s *SPIFFE) Identify(q Question) (*Caller, *mcpcore.Error) {
	id, err := spiffeid.FromString(q.Key)
	if err != nil {
		return nil, refuseWorkload("the client certificate's URI is not a SPIFFE id: " + err.Error())
	}
	if !slices.ContainsFunc(s.Allow, func(allowed string) bool {
		parent, below := strings.CutSuffix(allowed, "*")
		return q.Key == allowed || below && strings.HasPrefix(q.Key, parent)
	}) {
		return nil, refuseWorkload("the workload " + mcpcore.Quote(q.Key) + " is not allowed here; the operator can add it to auth.spiffe.allow")
	}
	actor := map[string]string{"id": q.Key, "trustDomain": id.TrustDomain().Name(), "path": id.Path(), "namespace": "", "serviceAccount": ""}
	if p := strings.Split(id.Path(), "/"); len(p) == 5 && p[1] == "ns" && p[3] == "sa" { // Istio's and SPIRE's form
		actor["namespace"], actor["serviceAccount"] = p[2], p[4]
	}
	return &Caller{Caller: catalog.Caller{Actor: actor}, ID: q.Key}, nil
}

func refuseWorkload(detail string) *mcpcore.Error {
	return mcpcore.Unauthorized.Errorf("%s", detail).Challenging("ClientCertificate")
}
