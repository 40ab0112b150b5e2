package fault

// Codes of sharing.
var (
	ShareRevoked = define("share_revoked", Help{
		Meaning: "A tool that you called in the last 7 days is no longer shared with you.",
		Cause:   "Its owner unshared or removed it, took you out of its group, or has left the host.",
		Fix:     "Ask the owner to share it again.",
		Fields:  "tool",
	})
	ScopeMissing = define("scope_missing", Help{
		Meaning: "The tool is shared with you, but not for this.",
		Cause:   "The share has the scopes in `granted`, and this needs `required`.",
		Fix:     "Ask the owner to share it with that scope.",
		Fields:  "required, granted",
	})
	SpecNotExposed = define("spec_not_exposed", Help{
		Meaning: "You may call the tool, but not read its spec.",
		Cause:   "It is shared without `expose_spec` or the scope `read_source`.",
		Fix:     "Call it by the `description` and `args_schema` in this error, or ask the owner for the spec.",
		Fields:  "description, args_schema",
	})
	ShareQuotaExceeded = define("share_quota_exceeded", Help{
		Meaning: "You share as many tools as your plan allows.",
		Cause:   "Each shared tool counts against `shared_tools_max`, also if only an invite shares it.",
		Fix:     "Free one with `host.tool.unshare`, or change your plan.",
		Fields:  "plan, limit, used, next",
	})
	GroupNotFound = define("group_not_found", Help{
		Meaning: "You have made no group of that name.",
		Cause:   "The name is misspelled, or is that of an invite's group, which only joiners enter.",
		Fix:     "See `host.group.list`, or make it with `host.group.create`.",
	})
	QuotaCaller = define("quota_caller", Help{
		Meaning: "You have called a shared tool as often as its owner allows.",
		Cause:   "The share or the invite gives each caller `limit` calls in an hour or a day.",
		Fix:     "Call again from `reset_at`, or ask the owner for more.",
		Fields:  "limit, reset_at, retry_after_s",
	})
	ToolUnavailable = define("tool_unavailable", Help{
		Meaning: "A shared tool cannot run, for a reason that only its owner can mend.",
		Cause:   "It needs something that its owner no longer has, such as a secret or a plan.",
		Fix:     "Tell the owner, who sees the cause by calling it.",
	})
)
