package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/identity/keyfile"
	"mcpgate/internal/server/config"
)

type caller struct {
	catalog.Caller
	summary string
	// refused says why the caller's key is not accepted, if it is not.
	refused string
}

func findCaller(c *config.Config, e config.Endpoint, q Question) (caller, error) {
	auth, name := e.Auth, strings.TrimSpace(q.As)
	if i := slices.IndexFunc(c.Endpoints, func(other config.Endpoint) bool { return other.Name == auth.SameAs }); i >= 0 {
		auth = c.Endpoints[i].Auth
	}
	switch {
	case auth == config.Auth{}:
		return caller{summary: "anyone, since the endpoint has auth: none"}, nil
	case name == "" && q.Attributes == nil:
		return caller{}, errNoCaller
	}

	// Every authenticator gives an attribute that a caller lacks as "", or as false.
	who := caller{Caller: catalog.Caller{Actor: map[string]string{"id": cmp.Or(name, "someone")}, Policy: map[string]bool{}, Sparse: true}}
	for policy := range mappingOf(auth).Policy {
		who.Policy[policy] = false
	}
	if auth.Keys != nil && name != "" {
		if err := who.holdKey(auth.Keys, name); err != nil {
			return caller{}, err
		}
	}
	for _, attribute := range q.Attributes {
		if err := who.set(attribute); err != nil {
			return caller{}, err
		}
	}

	var parts []string
	for _, key := range slices.Sorted(maps.Keys(who.Actor)) {
		parts = append(parts, fmt.Sprintf("actor.%s=%s", key, who.Actor[key]))
	}
	for _, key := range slices.Sorted(maps.Keys(who.Policy)) {
		parts = append(parts, fmt.Sprintf("policy.%s=%t", key, who.Policy[key]))
	}
	who.summary = strings.Join(parts, ", ")
	return who, nil
}

func mappingOf(auth config.Auth) identity.Mapping {
	switch {
	case auth.Identify != nil:
		return auth.Identify.Mapping
	case auth.OAuth != nil:
		return auth.OAuth.Mapping
	}
	return identity.Mapping{}
}

func (c *caller) holdKey(file *config.KeyFile, name string) error {
	if file.Keys == nil {
		return fmt.Errorf("the key file %s cannot be read here: describe the caller with --attr NAME=VALUE, in place of --as", file.Path)
	}
	entries := file.Keys.Entries()
	i := slices.IndexFunc(entries, func(e keyfile.Entry) bool { return e.Name == name })
	if i < 0 {
		return fmt.Errorf("no key is named %q: see `mcpgate keys list --file %s`, or describe a caller with --attr NAME=VALUE, in place of --as", name, file.Path)
	}
	maps.Copy(c.Actor, entries[i].Attributes)
	switch {
	case entries[i].Revoked:
		c.refused = "the key is revoked"
	case entries[i].Expired(time.Now()):
		c.refused = "the key has expired"
	}
	return nil
}

func (c *caller) set(attribute string) error {
	name, value, found := strings.Cut(attribute, "=")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	if !found || name == "" {
		return fmt.Errorf("--attr %q must be NAME=VALUE, such as team=support or policy.staff=true", attribute)
	}
	policy, isPolicy := strings.CutPrefix(name, "policy.")
	if !isPolicy {
		c.Actor[strings.TrimPrefix(name, "actor.")] = value
		return nil
	}
	var err error
	if c.Policy[policy], err = strconv.ParseBool(value); err != nil {
		return fmt.Errorf("--attr %s must be true or false", name)
	}
	return nil
}
