package fault

// Codes of the operator's tools, and of a tenant's account.
var (
	Forbidden = define("forbidden", Help{
		Meaning: "The tool is not for this kind of caller.",
		Cause:   "`admin.*` takes only the operator's admin key, which in turn is no tenant's.",
		Fix:     "Send the right key in the `Authorization` header.",
	})
	TenantNotFound = define("tenant_not_found", Help{
		Meaning: "There is no such tenant.",
		Cause:   "The id is mistyped, or the tenant has expired or been erased.",
		Fix:     "Take the id from its own `host.whoami`, or from `admin.tenants`.",
	})
	IncidentNotFound = define("incident_not_found", Help{
		Meaning: "No open incident has that id.",
		Cause:   "It has been closed, or the id is mistyped.",
		Fix:     "Take the id from `/status.json`.",
	})
	SignupPaused = define("signup_paused", Help{
		Meaning: "The host makes no new tenants just now.",
		Cause:   "The operator has paused signup.",
		Fix:     "Use the key that you have, or try again after `retry_after_secs`.",
		Fields:  "retry_after_secs",
	})
	ExportTooLarge = define("export_too_large", Help{
		Meaning: "The export was not made.",
		Cause:   "Its compressed archive would pass your plan's `export_bytes_max`.",
		Fix:     "Delete documents or tables that you do not need, or change plan.",
		Fields:  "plan, limit, used, next",
	})
)
