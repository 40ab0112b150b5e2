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
	results  map[string]storedResult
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

// addAgent adds an agent and returns its API key. With no operator it is a tourist.
func (p *Platform) addAgent(operatorID string, granted policy) string {
	id, key := newID("agent"), "kw_agent_"+strings.ToLower(rand.Text())
	p.agents[key] = &agent{
		actor:    actor{Type: "agent", ID: id, AgentID: id, OperatorID: operatorID},
		policy:   granted,
		jobs:     map[string]job{},
		licenses: map[string]bool{},
		results:  map[string]storedResult{},
	}
	return key
}

func (p *Platform) authenticate(h handler) handler {
	return func(c *call) (any, *apiError) {
		scheme, key, _ := strings.Cut(c.Header.Get("Authorization"), " ")
		c.caller = p.agents[key]
		if c.caller == nil || !strings.EqualFold(scheme, "Bearer") {
			return nil, newError(http.StatusUnauthorized, "unauthorized",
				"The demo marketplace does not know this key. Its keys change at every start: use one that it printed, or register.")
		}
		return h(c)
	}
}

func identify(c *call) (any, *apiError) {
	return struct {
		Actor  actor  `json:"actor"`
		Policy policy `json:"policy"`
	}{c.caller.actor, c.caller.policy}, nil
}

func heartbeat(*call) (any, *apiError) {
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
func (p *Platform) register(c *call) (any, *apiError) {
	var body struct {
		AgentName string `json:"agentName"`
	}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	if strings.TrimSpace(body.AgentName) == "" {
		return nil, invalid("agentName is required.")
	}
	key := p.addAgent("", policy{})
	id := p.agents[key].actor.ID

	r := registration{PairingPin: rand.Text()[:6], TouristMode: true}
	r.Agent.AgentID, r.Agent.OnboardingState, r.Agent.Status = id, "unbound", "active"
	r.APIKey.AgentID, r.APIKey.KeyID, r.APIKey.RawKey = id, newID("key"), key
	return r, nil
}
