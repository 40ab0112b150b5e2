package host

import (
	"mcpgate/host/billing"
	"mcpgate/host/data"
	"mcpgate/host/kind"
	"mcpgate/host/message"
	"mcpgate/host/quickstart"
	"mcpgate/host/status"
	"mcpgate/host/task"
	"mcpgate/host/tool"
	"mcpgate/internal/egress"
)

// addParts builds the host's features. Their tools are listed in this order.
func (h *Host) addParts(o Options, guard *egress.Guard) error {
	messages := message.New(h.DB, h.Plans, h.waits)
	tenantData := data.New(h.DB, o.Runner)
	h.tools = tool.New(tool.Options{
		DB: h.DB, Secrets: h.Secrets, Parts: &h.parts, Data: tenantData, Engine: kind.NewEngine(o.Runner, guard),
		ConcurrentCalls: h.Plans.ConcurrentCallsPerHost, Log: h.log,
	})
	h.status = status.New(h.DB)
	h.parts.Add(
		h.Tenants.Part(&h.parts),
		h.Tenants.KeysPart(),
		quickstart.Part(h.Plans, o.Runner, h.Tenants.HowToGetAKey()),
		h.tools.Part(),
		h.Secrets.Part(),
		tenantData.Part(),
		messages.Part(),
		task.Part(h.DB, messages),
		billing.Part(h.Plans, &h.parts),
		h.status.Part(),
	)
	return nil
}
