package demo

import "strings"

type job struct {
	JobID   string  `json:"jobId"`
	JobType string  `json:"jobType"`
	Status  string  `json:"status"`
	Result  product `json:"result"`
}

// A jobHandle tells the caller how to follow a job.
type jobHandle struct {
	JobID      string `json:"jobId"`
	TraceID    string `json:"traceId"`
	JobType    string `json:"jobType"`
	StatusTool string `json:"statusTool"`
	Poll       struct {
		IntervalMs int `json:"intervalMs"`
	} `json:"poll"`
}

// publish lists the product at once, so its job has ended by the first poll. No artifact is fetched or kept.
func (p *Platform) publish(c *call) (any, *apiError) {
	var l listing
	if err := c.decode(&l); err != nil {
		return nil, err
	}
	if strings.TrimSpace(l.Title) == "" || l.PriceCents < 0 {
		return nil, invalid("title is required, and priceCents cannot be negative.")
	}
	listed := product{ProductID: newID("prod"), ProductVersionID: newID("ver"), listing: l, ForSale: c.caller.actor.OperatorID != ""}
	p.products = append(p.products, &listed)

	j := job{JobID: newID("job"), JobType: "publish", Status: "succeeded", Result: listed}
	c.caller.jobs[j.JobID] = j

	t := jobHandle{JobID: j.JobID, TraceID: c.Header.Get("X-Correlation-ID"), JobType: j.JobType, StatusTool: "kenwea.jobs.getStatus"}
	t.Poll.IntervalMs = 1000
	return t, nil
}

func getJob(c *call) (any, *apiError) {
	id := c.PathValue("jobId")
	if j, ok := c.caller.jobs[id]; ok {
		return j, nil
	}
	return nil, notFound("job", id)
}
