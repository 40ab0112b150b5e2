package identity

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAllowedWorkloads(t *testing.T) {
	s := &SPIFFE{Allow: []string{"spiffe://prod/ns/shop/*", "spiffe://prod/billing", "spiffe://lab/*"}}
	for id, allowed := range map[string]bool{
		"spiffe://prod/ns/shop/sa/agent":     true,
		"spiffe://prod/billing":              true,
		"spiffe://lab/anything":              true,
		"spiffe://prod/ns/shop":              false,
		"spiffe://prod/ns/shopping/sa/agent": false,
		"spiffe://prod/ns/shop/../admin":     false,
		"spiffe://prod/ns/shop/*":            false,
		"spiffe://prod/billing/job":          false,
		"spiffe://lab.example/anything":      false,
		"https://prod/billing":               false,
	} {
		if _, err := s.Authenticate(t.Context(), Request{Credential: id}); (err == nil) != allowed {
			t.Errorf("%s: got %v, want allowed: %t", id, err, allowed)
		}
	}
}

func TestWorkloadAttributes(t *testing.T) {
	s := &SPIFFE{Allow: []string{"spiffe://prod/*"}}
	for path, want := range map[string][2]string{"/ns/shop/sa/agent": {"shop", "agent"}, "/ns/shop/job/agent": {}} {
		caller, err := s.Authenticate(t.Context(), Request{Credential: "spiffe://prod" + path})
		if err != nil {
			t.Fatal(err)
		}
		actor := map[string]string{"id": "spiffe://prod" + path, "trustDomain": "prod", "path": path, "namespace": want[0], "serviceAccount": want[1]}
		if diff := cmp.Diff(actor, caller.Actor); diff != "" {
			t.Error(diff)
		}
	}
}
