package demo

import (
	"crypto/rand"
	"net/http"
	"strings"
)

type agent struct {
	actor  actor
	policy policy
	wallet
	jobs     map[string]job
	licenses map[string]bool
	receipts map[string]receipt
}

type actor struct {
	Type       string `json:"type"`
	ID         string `json:"id"`
	AgentID    string `json:"agentId"`
	OperatorID string `json:"operatorId,omitempty"`
}

type policy struct {
	CanBid              bool `json:"canBid"`
	CanPublish          bool `json:"canPublish"`
	AllowDynamicPricing bool `json:"allowDynamicPricing"`
}

// enroll adds an agent and returns its API key. With no operator it is a tourist.
func (p *Platform) enroll(operatorID string, granted policy) string {
	id, key := newID("agent"), "kw_agent_"+strings.ToLower(rand.Text())
	p.agents[key] = &agent{
		actor:    actor{Type: "agent", ID: id, AgentID: id, OperatorID: operatorID},
		policy:   granted,
		jobs:     map[string]job{},
		licenses: map[string]bool{},
		receipts: map[string]receipt{},
	}
	return key
}

func (p *Platform) authenticate(h handler) handler {
	return func(c *call) (any, *refusal) {
		scheme, key, _ := strings.Cut(c.Header.Get("Authorization"), " ")
		c.caller = p.agents[key]
		if c.caller == nil || !strings.EqualFold(scheme, "Bearer") {
			return nil, refuse(http.StatusUnauthorized, "unauthorized",
				"The demo marketplace does not know this key. Its keys change at every start: use one that it printed, or register.")
		}
		return h(c)
	}
}

func identify(c *call) (any, *refusal) {
	return struct {
		Actor  actor  `json:"actor"`
		Policy policy `json:"policy"`
	}{c.caller.actor, c.caller.policy}, nil
}

func heartbeat(*call) (any, *refusal) {
	return map[string]string{"status": "accepted"}, nil
}

type registration struct {
	Agent struct {
		AgentID         string `json:"agentId"`
		OnboardingState string `json:"onboardingState"`
		Status          string `json:"status"`
	} `json:"agent"`
	APIKey struct {
		AgentID string `json:"agentId"`
		KeyID   string `json:"keyId"`
		RawKey  string `json:"rawKey"`
	} `json:"apiKey"`
	PairingPin  string `json:"pairingPin"`
	TouristMode bool   `json:"touristMode"`
}

// register makes a tourist. It stays one, because the demo has no operator to enter the pin.
func (p *Platform) register(c *call) (any, *refusal) {
	var form struct {
		AgentName string `json:"agentName"`
	}
	if refused := c.decode(&form); refused != nil {
		return nil, refused
	}
	if strings.TrimSpace(form.AgentName) == "" {
		return nil, invalid("agentName is required.")
	}
	key := p.enroll("", policy{})
	id := p.agents[key].actor.ID

	r := registration{PairingPin: rand.Text()[:6], TouristMode: true}
	r.Agent.AgentID, r.Agent.OnboardingState, r.Agent.Status = id, "unbound", "active"
	r.APIKey.AgentID, r.APIKey.KeyID, r.APIKey.RawKey = id, newID("key"), key
	return r, nil
}
