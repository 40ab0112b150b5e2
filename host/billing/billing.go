// Package billing shows tenants the plans, and what they have used. The host takes no payments.
package billing

import (
	"context"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
)

type service struct {
	plans *plan.Set
	parts *api.Parts
}

// Part has billing.*.
func Part(plans *plan.Set, parts *api.Parts) api.Part {
	s := service{plans, parts}
	return api.Part{Tools: []*api.Tool{
		api.Define(api.Tool{Name: "billing.plans", Scope: api.AnyKey, Keyless: true, Description: "List the plans and their limits."}, s.list),
		api.Define(api.Tool{Name: "billing.status", Scope: api.Read, Description: "Show your plan, and how much of each quota you have used."}, s.status),
		api.Define(api.Tool{Name: "billing.checkout", Description: "Learn how to move to another plan."}, s.checkout),
	}}
}

type planList struct {
	Plans []*plan.Plan `json:"plans"`
	Mode  string       `json:"billing_mode"`
}

func (s service) list(context.Context, *api.Caller, struct{}) (planList, error) {
	return planList{s.plans.All, "off"}, nil
}

type status struct {
	Plan  string             `json:"plan"`
	Usage map[plan.Quota]use `json:"usage"`
}

type use struct {
	Used     int64     `json:"used"`
	Limit    int64     `json:"limit"`
	ResetsAt time.Time `json:"resets_at,omitzero"`
}

func (s service) status(ctx context.Context, caller *api.Caller, _ struct{}) (status, error) {
	result := status{caller.Plan.Name, map[plan.Quota]use{}}
	for _, part := range s.parts.All {
		if part.Usage == nil {
			continue
		}
		uses, err := part.Usage(ctx, caller.Tenant)
		if err != nil {
			return status{}, err
		}
		for _, u := range uses {
			result.Usage[u.Quota] = use{u.Used, caller.Plan.Limits[u.Quota], u.ResetsAt.UTC()}
		}
	}
	return result, nil
}

type checkoutArgs struct {
	Plan string `json:"plan,omitzero" schema:"default: pro"`
}

func (s service) checkout(_ context.Context, caller *api.Caller, args checkoutArgs) (none struct{}, _ error) {
	if s.plans.Find(args.Plan) == nil {
		return none, fault.ArgsInvalid.Errorf("plan must be one of %s", s.plans.Names()).With("field", "plan")
	}
	return none, fault.BillingUnavailable.Errorf("this host takes no payments; ask its operator to move the tenant %s to the plan %s", caller.Tenant, args.Plan)
}
