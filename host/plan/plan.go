// Package plan says what a tenant may use.
package plan

import (
	"time"

	"mcpgate/host/fault"
)

// A Quota names one of a plan's limits.
type Quota string

// The quotas.
const (
	CallsPerDay              Quota = "calls_per_day"
	ConcurrentCallsPerTenant Quota = "concurrent_calls_per_tenant"
	CallsRetentionDays       Quota = "calls_retention_days"
	CallsBytesMax            Quota = "calls_bytes_max"
	HTTPCallsPerMinute       Quota = "http_calls_per_minute"
	CPUSecondsPerHour        Quota = "cpu_seconds_per_hour"
	SandboxMemoryMBMax       Quota = "sandbox_memory_mb_max"
	ToolsMax                 Quota = "tools_max"
	VersionsMax              Quota = "versions_max"
	SecretsMax               Quota = "secrets_max"
	StateBytesMax            Quota = "state_bytes_max"
	TableTablesMax           Quota = "table_tables_max"
	TableRowsMax             Quota = "table_rows_max"
	TableBytesMax            Quota = "table_bytes_max"
	SharedToolsMax           Quota = "shared_tools_max"
	InvitesMax               Quota = "invites_max"
	DelegatedKeysMax         Quota = "delegated_keys_max"
	DelegatedTTLMaxS         Quota = "delegated_ttl_max_s"
	SchedulesMax             Quota = "schedules_max"
	ScheduleMinIntervalS     Quota = "schedule_min_interval_s"
	JobMaxS                  Quota = "job_max_s"
	JobsConcurrent           Quota = "jobs_concurrent"
	DocsMax                  Quota = "docs_max"
	DocsBytesMax             Quota = "docs_bytes_max"
	DocsChunksMax            Quota = "docs_chunks_max"
	ExportBytesMax           Quota = "export_bytes_max"
	MsgsPerHour              Quota = "msgs_per_hour"
	RecipientsPerMsgMax      Quota = "recipients_per_msg_max"
	InboxRowsMax             Quota = "inbox_rows_max"
	TasksOpenMax             Quota = "tasks_open_max"
)

// A Plan is a set of limits. It never changes after it is built.
type Plan struct {
	Name string `json:"name"`
	Price
	// Network lets a tool's code ask for the network.
	Network bool `json:"network"`
	// Limits has every quota.
	Limits map[Quota]int64 `json:"limits"`
}

// A Price is what tenants are told that a plan costs. What they are charged is set in Stripe.
type Price struct {
	USDPerMonth float64 `json:"price_usd_month"`
	// IncludedCalls are free in each month, and each further one costs USDPerCall.
	IncludedCalls int64   `json:"included_calls_month,omitzero"`
	USDPerCall    float64 `json:"price_usd_call,omitzero"`
}

// Free returns the plan that a new tenant has, unless the operator says otherwise.
func Free() *Plan {
	return &Plan{Name: "free", Limits: map[Quota]int64{
		CallsPerDay:              500,
		ConcurrentCallsPerTenant: 4,
		CallsRetentionDays:       7,
		CallsBytesMax:            50 << 20,
		HTTPCallsPerMinute:       600,
		CPUSecondsPerHour:        600,
		SandboxMemoryMBMax:       256,
		ToolsMax:                 50,
		VersionsMax:              5,
		SecretsMax:               2,
		StateBytesMax:            5 << 20,
		TableTablesMax:           5,
		TableRowsMax:             5000,
		TableBytesMax:            10 << 20,
		SharedToolsMax:           3,
		InvitesMax:               3,
		DelegatedKeysMax:         10,
		DelegatedTTLMaxS:         86_400,
		SchedulesMax:             3,
		ScheduleMinIntervalS:     300,
		JobMaxS:                  300,
		JobsConcurrent:           1,
		DocsMax:                  200,
		DocsBytesMax:             50 << 20,
		DocsChunksMax:            10_000,
		ExportBytesMax:           50 << 20,
		MsgsPerHour:              60,
		RecipientsPerMsgMax:      5,
		InboxRowsMax:             2000,
		TasksOpenMax:             20,
	}}
}

// Pro returns the paid plan.
func Pro() *Plan {
	return &Plan{Name: "pro", Price: Price{USDPerMonth: 19, IncludedCalls: 50_000, USDPerCall: 0.001}, Network: true, Limits: map[Quota]int64{
		CallsPerDay:              100_000,
		ConcurrentCallsPerTenant: 10,
		CallsRetentionDays:       90,
		CallsBytesMax:            3 << 30,
		HTTPCallsPerMinute:       600,
		CPUSecondsPerHour:        600,
		SandboxMemoryMBMax:       1024,
		ToolsMax:                 50,
		VersionsMax:              20,
		SecretsMax:               20,
		StateBytesMax:            200 << 20,
		TableTablesMax:           50,
		TableRowsMax:             200_000,
		TableBytesMax:            500 << 20,
		SharedToolsMax:           50,
		InvitesMax:               25,
		DelegatedKeysMax:         200,
		DelegatedTTLMaxS:         30 * 86_400,
		SchedulesMax:             25,
		ScheduleMinIntervalS:     60,
		JobMaxS:                  900,
		JobsConcurrent:           3,
		DocsMax:                  20_000,
		DocsBytesMax:             5 << 30,
		DocsChunksMax:            50_000,
		ExportBytesMax:           1 << 30,
		MsgsPerHour:              2000,
		RecipientsPerMsgMax:      20,
		InboxRowsMax:             20_000,
		TasksOpenMax:             200,
	}}
}

// Retention returns how long calls and runs are kept.
func (p *Plan) Retention() time.Duration {
	return time.Duration(min(p.Limits[CallsRetentionDays], 36500)) * 24 * time.Hour
}

// A Limit is a quota with its value in one plan.
type Limit struct {
	Name  Quota `json:"name"`
	Value int64 `json:"value"`
}

// A Use is how much of one quota a tenant has used.
type Use struct {
	Quota Quota
	Used  int64
	// ResetsAt is zero for a quota of what is stored.
	ResetsAt time.Time
}

// Exceeded returns the error for a quota that is used up. Advice says how to get below it.
func (p *Plan) Exceeded(code fault.Code, quota Quota, used int64, advice string) *fault.Error {
	limit := Limit{quota, p.Limits[quota]}
	return code.Errorf("the %s plan's %s is %d; %s", p.Name, quota, limit.Value, advice).
		With("plan", p.Name).With("limit", limit).With("used", used).With("next", "billing.checkout")
}
