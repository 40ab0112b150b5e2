package fault

// Codes of any call.
var (
	ArgsInvalid = define("args_invalid", Help{
		Meaning: "The arguments do not fit the tool's schema.",
		Cause:   "One is missing, has the wrong type, or is out of range.",
		Fix:     "Correct the argument that `field` names; `tools/list` has the schema.",
		Fields:  "field?",
	})
	InvalidParams = define("invalid_params", Help{
		Meaning: "The arguments fit the schema, but cannot be used.",
		Cause:   "They clash with what exists, as with a secret whose name differs from another's only in case.",
		Fix:     "Change what the detail names, and call again.",
	})
	UnknownArgument = define("unknown_argument", Help{
		Meaning: "The tool has no argument of that name.",
		Cause:   "The name is misspelled, or `tenant_key` is inside another argument.",
		Fix:     "Use a name that the detail lists, and put `tenant_key` at the top level.",
		Fields:  "field",
	})
	TenantDisabled = define("tenant_disabled", Help{
		Meaning: "The tenant can make no calls.",
		Cause:   "The operator has disabled it, or it has offboarded.",
		Fix:     "Ask the operator to enable it.",
	})
	Storage = define("storage", Help{
		Meaning: "The host could not read or write its data.",
		Cause:   "Its database is unreachable, full or overloaded.",
		Fix:     "Try again shortly; if the detail says that the change may have been made, check first.",
	})
	Internal = define("internal", Help{
		Meaning: "The host failed, perhaps after the call had its effect.",
		Cause:   "It is a fault of the host's, whose log has the cause.",
		Fix:     "Check before you repeat the call, and give the operator the `requestId`.",
	})
	QuotaExceeded = define("quota_exceeded", Help{
		Meaning: "One of your plan's quotas is used up.",
		Cause:   "The call would pass the quota that `limit` names.",
		Fix:     "Delete what you no longer need, wait for `resets_at`, or change plan; `billing.status` shows every quota.",
		Fields:  "plan, limit {name, value}, used, resets_at?, next",
	})
	RateLimited = define("rate_limited", Help{
		Meaning: "You have done this too often in a short time.",
		Cause:   "A loop is calling an http tool, say, or each of your calls without a key has made a new tenant.",
		Fix:     "Wait `retry_after_s` seconds, and pass your key on every call.",
		Fields:  "retry_after_s",
	})
	RateLimitedHost = define("rate_limited_host", Help{
		Meaning: "The host as a whole is at a limit.",
		Cause:   "Only mcphost gives this code; this host gives `concurrency_exceeded` with the `scope` `host`.",
		Fix:     "Wait a little, and call again.",
	})
)

// Codes of signing up, and of credentials.
var (
	BearerInvalid = define("bearer_invalid", Help{
		Meaning: "The host does not know the key in the `Authorization` header, or the personal URL.",
		Cause:   "It was cut short or rotated, or its tenant was empty and has expired.",
		Fix:     "Send the newest key whole, or call `signup` without one.",
	})
	TenantKeyInvalid = define("tenant_key_invalid", Help{
		Meaning: "The host does not know the key in `tenant_key`.",
		Cause:   "It was cut short or rotated, or its tenant was empty and has expired.",
		Fix:     "Pass the newest key whole, or call `signup` without one.",
	})
	TenantKeyMissing = define("tenant_key_missing", Help{
		Meaning: "This connection has made a tenant, and the call has no key.",
		Cause:   "The host never takes a connection as proof of who calls.",
		Fix:     "Pass the key from `signup`, `host.redeem` or `onboarding` as `tenant_key` on every call.",
		Fields:  "tenant",
	})
	AuthConflict = define("auth_conflict", Help{
		Meaning: "The call has the credentials of two tenants.",
		Cause:   "The client is connected to one tenant's personal URL, and sends another's key.",
		Fix:     "Leave out the key, or connect to the host's plain endpoint.",
	})
	PermissionDenied = define("permission_denied", Help{
		Meaning: "Your credential is valid, but may not do this.",
		Cause:   "It is a delegated key without the scope or the tool, or only the tenant's own key may do it.",
		Fix:     "See what you have with `host.whoami`, and use a key that has what the detail names.",
		Fields:  "scope?",
	})
	SignupClosed = define("signup_closed", Help{
		Meaning: "The host made no tenant for you.",
		Cause:   "It takes new tenants only by invitation, or takes none.",
		Fix:     "Pass your key if you have one; if not, ask the operator for a code to give `signup` as `invite`.",
	})
	InviteInvalid = define("invite_invalid", Help{
		Meaning: "The invitation does not work.",
		Cause:   "It is mistyped, used up, expired or revoked.",
		Fix:     "Ask whoever gave it to you for another.",
	})
	HandoffTokenInvalid = define("handoff_token_invalid", Help{
		Meaning: "The host does not know the handoff token.",
		Cause:   "It was cut short, is another host's, or expired over a day ago.",
		Fix:     "Pass the whole token, or call `signup` with `handoff` for a new one.",
	})
	HandoffTokenRedeemed = define("handoff_token_redeemed", Help{
		Meaning: "The handoff token has been used, and works only once.",
		Cause:   "You, or someone else who saw it, called `host.redeem` with it.",
		Fix:     "Use the key from that call; if it was not yours, call `signup` for a new tenant.",
	})
	HandoffTokenExpired = define("handoff_token_expired", Help{
		Meaning: "The handoff token is too old.",
		Cause:   "It was not redeemed within five minutes.",
		Fix:     "Call `signup` again, and redeem the new token at once.",
	})
	BillingUnavailable = define("billing_unavailable", Help{
		Meaning: "You cannot pay for a plan here now.",
		Cause:   "The host takes no payments, or its payment provider did not answer.",
		Fix:     "Do as the detail says: try again later, or ask the operator to change your plan.",
	})
)

// Codes of publishing.
var (
	InvalidToolName = define("invalid_tool_name", Help{
		Meaning: "A tool cannot have this name.",
		Cause:   "It has a capital, a hyphen, a dot or a space, or the wrong length.",
		Fix:     "Use 2 to 41 lower-case letters, digits and underscores, starting with a letter.",
		Fields:  "field",
	})
	UnknownKind = define("unknown_kind", Help{
		Meaning: "There is no such kind of tool.",
		Cause:   "`kind` is misspelled, or is a language that the host does not run.",
		Fix:     "Use `python`, `js`, `http`, `echo` or `wasm`.",
	})
	KindMismatch = define("kind_mismatch", Help{
		Meaning: "The spec is written for another kind.",
		Cause:   "`kind` was left as it was in an example, while the spec changed.",
		Fix:     "Set `kind` to `inferred`, or see `host.quickstart` for a spec of the kind that you meant.",
		Fields:  "requested, inferred",
	})
	SpecTooLarge = define("spec_too_large", Help{
		Meaning: "The spec is over 64 KiB.",
		Cause:   "It usually holds data, or a copy of a library.",
		Fix:     "Move the data into state or a table, and name libraries in `requirements`.",
		Fields:  "limit_bytes, actual_bytes",
	})
	InvalidSpec = define("invalid_spec", Help{
		Meaning: "A field of the spec cannot be used.",
		Cause:   "It is missing or out of range, the source does not compile, or the requirements cannot be resolved.",
		Fix:     "Correct `field`; `host.tool.publish` with `dry_run` reports every problem at once.",
		Fields:  "field",
	})
	UnknownSpecField = define("unknown_spec_field", Help{
		Meaning: "The kind's spec has no field of that name.",
		Cause:   "The name is misspelled, or belongs to another kind.",
		Fix:     "Use a field that the detail lists; `host.quickstart` explains each.",
		Fields:  "field",
	})
	SecretMissing = define("secret_missing", Help{
		Meaning: "The tool needs a secret that you do not have.",
		Cause:   "It was never set, was deleted, or is spelled differently.",
		Fix:     "Set it with `host.secret.set`; `host.secret.list` shows yours.",
		Fields:  "secret",
	})
	EnvSecretCollision = define("env_secret_collision", Help{
		Meaning: "A variable in `env` has the name of one of your secrets.",
		Cause:   "A secret's value may have been put in `env`, which is stored in the clear.",
		Fix:     "Rename the variable, or list the secret in `secrets` and read `SECRET_<NAME>`.",
		Fields:  "field",
	})
	PlanRequired = define("plan_required", Help{
		Meaning: "Your plan does not allow what the spec asks for.",
		Cause:   "The spec asks for the network, or for more memory than the plan gives.",
		Fix:     "Take `field` out of the spec or lower it, or change plan; an http tool reaches the web on any plan.",
		Fields:  "field, plan, next",
	})
	ArgsSchemaNotInferable = define("args_schema_not_inferable", Help{
		Meaning: "The host cannot tell from the source which arguments the tool takes.",
		Cause:   "The code reads `args` only by names that it computes.",
		Fix:     "Add `args_schema` to the spec.",
	})
	RequirementNotInferable = define("requirement_not_inferable", Help{
		Meaning: "The host cannot tell from the imports which packages to install.",
		Cause:   "An import is not of a well-known package, or the imports need over 20.",
		Fix:     "List the PyPI packages that the code needs in `requirements`.",
		Fields:  "modules?",
	})
	TypeScriptNotSupported = define("typescript_not_supported", Help{
		Meaning: "The source is TypeScript, and the kind `js` takes only JavaScript.",
		Cause:   "It has a type annotation, an interface or the like.",
		Fix:     "Remove the types, or publish what `tsc --target es2020` makes of it.",
	})
	SandboxUnavailable = define("sandbox_unavailable", Help{
		Meaning: "This host cannot run that kind of code, or queries.",
		Cause:   "It has no runner, its sandbox does not work on its machine, or Python is not installed.",
		Fix:     "Use the kind `http` or `echo`, or give the operator the detail.",
	})
)

// Codes of calling a published tool.
var (
	ToolNotFound = define("tool_not_found", Help{
		Meaning: "You can call no tool of that name.",
		Cause:   "It is misspelled, removed or not shared with you, or the call has no key.",
		Fix:     "Pass your key, and take the name from `host.tool.list` or `tools/list`.",
	})
	VersionNotFound = define("version_not_found", Help{
		Meaning: "The tool has no such version.",
		Cause:   "It never had, or the version was dropped as newer ones passed `versions_max`.",
		Fix:     "Choose one from `host.tool.history`, or leave `version` out.",
		Fields:  "version",
	})
	ToolBuilding = define("tool_building", Help{
		Meaning: "The tool's packages are not ready yet.",
		Cause:   "They are still being resolved or installed, which is slow the first time.",
		Fix:     "Send the same call again after `retry_after_ms`.",
		Fields:  "retry_after_ms",
	})
	BuildFailed = define("build_failed", Help{
		Meaning: "The tool's packages could not be installed.",
		Cause:   "One of them does not install, or the host's package index is not answering.",
		Fix:     "Change `requirements` if the detail blames one, and else try again in a minute.",
	})
	CallTimeout = define("call_timeout", Help{
		Meaning: "The call as a whole ran out of time.",
		Cause:   "Its caller stopped waiting, or it waited too long behind other calls.",
		Fix:     "Make the tool quicker, or send fewer calls at once; it may have run, so check before you repeat it.",
	})
	ConcurrencyExceeded = define("concurrency_exceeded", Help{
		Meaning: "Too many calls are under way at once.",
		Cause:   "They are yours if `scope` is `tenant`, and everyone's if it is `host`.",
		Fix:     "Call again after `retry_after_ms`, and keep to `limit` calls at once.",
		Fields:  "scope, in_flight, limit, retry_after_ms",
	})
	EgressUnavailable = define("egress_unavailable", Help{
		Meaning: "The tool cannot reach the network.",
		Cause:   "Only mcphost gives this code, when it has no proxy; this host has one of its own.",
		Fix:     "Here, `network` in the spec needs only a plan that allows it.",
	})
	ExecUnavailable = define("exec_unavailable", Help{
		Meaning: "The host could not run the code, or lost it midway.",
		Cause:   "The process that runs tenants' code is down or restarting.",
		Fix:     "Try again in a few seconds; if the detail says that the code had started, check its effects first.",
	})
	ComposeSelfCall = define("compose_self_call", Help{
		Meaning: "A tool called itself with `mcphost.call`.",
		Cause:   "Its code recurses through the host.",
		Fix:     "Use a loop, or a function in the tool's own source.",
	})
	ComposeDepthExceeded = define("compose_depth_exceeded", Help{
		Meaning: "Calls between tools nest over 4 deep.",
		Cause:   "The chain of `mcphost.call` is long, or two tools call each other.",
		Fix:     "Have one tool call the others in turn.",
		Fields:  "limit",
	})
	ComposeChildrenExceeded = define("compose_children_exceeded", Help{
		Meaning: "One call led to over 50 calls of other tools.",
		Cause:   "The code uses `mcphost.call` in a loop.",
		Fix:     "Pass each call a list of items.",
		Fields:  "limit",
	})
)

// Codes of a tool's own code.
var (
	ToolException = define("tool_exception", Help{
		Meaning: "The tool's code raised an exception, or its process ended (the class `ProcessExit`).",
		Cause:   "It has a bug, or got arguments that it did not expect.",
		Fix:     "Read `traceback` and `host.tool.logs`, try a fix with `host.spec.test`, and publish it.",
		Fields:  "exception_class, traceback?, line?, source_line?",
	})
	ToolTimeout = define("tool_timeout", Help{
		Meaning: "The code was stopped at its time limit.",
		Cause:   "It loops, waits for something slow, or has too much to do.",
		Fix:     "Make it quicker, or raise `timeout_s` in the spec.",
		Fields:  "timeout_s?",
	})
	ToolOOM = define("tool_oom", Help{
		Meaning: "The code passed its limit of memory, or 64 MiB of disk.",
		Cause:   "It holds too much at once, counting what it keeps between calls.",
		Fix:     "Work on a part at a time, delete files, or raise `memory_mb` in the spec.",
		Fields:  "memory_mb?, disk_mb?",
	})
	ToolProcessLimit = define("tool_process_limit", Help{
		Meaning: "The code had over 64 processes and threads at once.",
		Cause:   "It starts one for each item, or does not wait for them.",
		Fix:     "Use a small pool, and wait for each to end.",
	})
	ToolTrapped = define("tool_trapped", Help{
		Meaning: "The WebAssembly component trapped.",
		Cause:   "It panicked, reached `unreachable`, or used memory out of bounds.",
		Fix:     "Read the detail and `host.tool.logs`, and publish a corrected component.",
	})
	ToolOutputInvalid = define("tool_output_invalid", Help{
		Meaning: "The tool's result is not JSON.",
		Cause:   "The code returned something that JSON cannot hold, such as a cycle.",
		Fix:     "Return only objects, arrays, strings, numbers, booleans and null.",
	})
	ToolOutputTooLarge = define("tool_output_too_large", Help{
		Meaning: "The tool's result is over 1 MiB.",
		Cause:   "The code returns all of its data at once.",
		Fix:     "Return a page at a time, and keep the rest in state or a table.",
		Fields:  "limit_bytes, actual_bytes",
	})
)

// Codes of the http kind.
var (
	HostNotAllowed = define("host_not_allowed", Help{
		Meaning: "The host does not send requests to that URL.",
		Cause:   "It is not https, leads to a private address or to this host, or redirects to another origin.",
		Fix:     "Publish the tool with the final, public https URL, or ask the operator to allow the address.",
	})
	TemplateError = define("template_error", Help{
		Meaning: "A placeholder in the spec could not be filled.",
		Cause:   "Its argument is absent, or has a value that cannot stand in that place.",
		Fix:     "Pass the argument that the detail names, or give the placeholder a `default`.",
	})
	ResponseTooLarge = define("response_too_large", Help{
		Meaning: "The server's response is over 500 KiB.",
		Cause:   "The request asks for a whole collection, or a file.",
		Fix:     "Ask the server for less, such as one page.",
		Fields:  "limit_bytes",
	})
	UpstreamAuth = define("upstream_auth", Help{
		Meaning: "The server that the tool calls answered 401 or 403.",
		Cause:   "The tool's credential is wrong or expired, or lacks a permission.",
		Fix:     "Replace it with `host.secret.set`, and check the header that sends it.",
		Fields:  "upstream_status, body_excerpt",
	})
	UpstreamRateLimited = define("upstream_rate_limited", Help{
		Meaning: "The server that the tool calls answered 429.",
		Cause:   "You are over that server's own limit.",
		Fix:     "Wait, for `retry_after_s` seconds if it is given, and call again.",
		Fields:  "upstream_status, body_excerpt, retry_after_s?",
	})
	UpstreamClientError = define("upstream_client_error", Help{
		Meaning: "The server that the tool calls refused the request, as with a 400 or 404.",
		Cause:   "The arguments, or the spec's URL or body, are not what it expects.",
		Fix:     "Read its reason in `body_excerpt`, and correct them.",
		Fields:  "upstream_status, body_excerpt",
	})
	UpstreamError = define("upstream_error", Help{
		Meaning: "The server that the tool calls failed.",
		Cause:   "It answered with a 5xx, or kept redirecting.",
		Fix:     "Read `body_excerpt`, and try again later; a write may have had its effect.",
		Fields:  "upstream_status?, body_excerpt?, retry_after_s?",
	})
	UpstreamTimeout = define("upstream_timeout", Help{
		Meaning: "The server that the tool calls did not answer in time.",
		Cause:   "It is slow or overloaded.",
		Fix:     "Raise `timeout_s` in the spec, or try again later; a write may have had its effect.",
	})
	UpstreamUnreachable = define("upstream_unreachable", Help{
		Meaning: "The host could not reach the server that the tool calls.",
		Cause:   "Its name does not resolve, it refused or dropped the connection, or its certificate is not trusted.",
		Fix:     "Check the spec's URL, and that the server is up.",
	})
)

// Codes of state and tables.
var (
	StateQuotaExceeded = define("state_quota_exceeded", Help{
		Meaning: "The operation would pass a limit on state.",
		Cause:   "All of it would pass `state_bytes_max`, one value is too large, or a call made over 200 operations on state and tables.",
		Fix:     "Delete keys, split a large value, or do more in each operation, as the detail says.",
	})
	TableAlreadyExists = define("table_already_exists", Help{
		Meaning: "You have a table of that name with other columns.",
		Cause:   "The code's columns or primary key have changed since it was made.",
		Fix:     "Use the columns that the detail lists, choose another name, or drop the table first.",
	})
	TableNotFound = define("table_not_found", Help{
		Meaning: "You have no table of that name.",
		Cause:   "It is misspelled or dropped, or was made only in a test, which stores nothing.",
		Fix:     "Make it with `host.table.create`; `host.table.list` shows yours.",
	})
	TableSchemaViolation = define("table_schema_violation", Help{
		Meaning: "A row does not fit the table, so none was added.",
		Cause:   "It has an unknown column or a value of the wrong type, or lacks its primary key.",
		Fix:     "Correct `field` in the row at the index `row`; `host.table.schema` shows the columns.",
		Fields:  "table, row, field",
	})
	TableRowConflict = define("table_row_conflict", Help{
		Meaning: "A row repeats a primary key, so none was added.",
		Cause:   "The table or another of these rows has that key.",
		Fix:     "Give the row a new key; rows never change, so keep what does in state.",
		Fields:  "table, row, field",
	})
	TableQueryRejected = define("table_query_rejected", Help{
		Meaning: "The query is not one valid `SELECT`.",
		Cause:   "It writes, has parameters or a second statement, names an unknown column, or has a syntax error.",
		Fix:     "Send one `SELECT` in SQLite's dialect, with its values written in.",
	})
	TableBoundExceeded = define("table_bound_exceeded", Help{
		Meaning: "A row or a query passed a fixed limit.",
		Cause:   "A row is too large, a query gives over 1,000 rows or 1 MiB or runs over 5 s, or large tables are still being loaded.",
		Fix:     "Narrow the query with `WHERE` and `LIMIT`, split the row, or send the query again, as the detail says.",
	})
)
