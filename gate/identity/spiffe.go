package identity

import (
	"context"
	"slices"
	"strings"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
)

// WorkloadAttributes are those that the actor of a [SPIFFE] caller has.
var WorkloadAttributes = []string{"id", "trustDomain", "path", "namespace", "serviceAccount"}

// SPIFFE authenticates a workload by the client certificate that the proxy verified.
type SPIFFE struct {
	bearer
	// Allow holds ids. One that ends in /* stands for all below it.
	Allow []string
}

// Credential is the certificate's URI. No header counts.
func (*SPIFFE) Credential(_ mcpcore.Headers, peer string) (string, *mcpcore.Error) { return peer, nil }

// ProtectsEveryMessage is true: a workload always has its certificate.
func (*SPIFFE) ProtectsEveryMessage() bool { return true }

// Challenge asks for a client certificate.
func (*SPIFFE) Challenge(...string) *mcpcore.Error {
	return refuseWorkload("connect with a client certificate that holds a SPIFFE id, from an authority that the gateway's Envoy trusts")
}

// Authenticate returns a caller with no sealing secret, since an id is public.
func (s *SPIFFE) Authenticate(_ context.Context, r Request) (*Caller, *mcpcore.Error) {
	id, err := spiffeid.FromString(r.Credential)
	if err != nil {
		return nil, refuseWorkload("the client certificate's URI is not a SPIFFE id: " + err.Error())
	}
	if !s.allows(r.Credential) {
		return nil, refuseWorkload("the workload " + mcpcore.Quote(r.Credential) + " is not allowed here; the operator can add it to auth.spiffe.allow")
	}
	actor := map[string]string{"id": r.Credential, "trustDomain": id.TrustDomain().Name(), "path": id.Path(), "namespace": "", "serviceAccount": ""}
	if p := strings.Split(id.Path(), "/"); len(p) == 5 && p[1] == "ns" && p[3] == "sa" { // Istio's and SPIRE's form
		actor["namespace"], actor["serviceAccount"] = p[2], p[4]
	}
	return &Caller{Caller: catalog.Caller{Actor: actor}, ID: r.Credential, Credential: r.Credential}, nil
}

// Known is Authenticate, which never waits.
func (s *SPIFFE) Known(r Request) *Caller {
	caller, _ := s.Authenticate(context.Background(), r)
	return caller
}

func (s *SPIFFE) allows(id string) bool {
	return slices.ContainsFunc(s.Allow, func(allowed string) bool {
		parent, wildcard := strings.CutSuffix(allowed, "*")
		return id == allowed || wildcard && strings.HasPrefix(id, parent)
	})
}

func refuseWorkload(detail string) *mcpcore.Error {
	return mcpcore.Unauthorized.Errorf("%s", detail).Challenging("ClientCertificate")
}
