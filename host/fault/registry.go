package fault

// Codes of the registry.
var (
	RegistryDisabled = define("registry_disabled", Help{
		Meaning: "The host publishes to no registry.",
		Cause:   "Its operator has not named one.",
		Fix:     "Ask the operator to set `MCPHOST_REGISTRY_URL`.",
	})
	NamespaceUnverified = define("namespace_unverified", Help{
		Meaning: "The tenant has no name in the registry.",
		Cause:   "The operator has not verified that it owns one.",
		Fix:     "Ask the operator to call `admin.tenant_verify_namespace` for your tenant and domain.",
	})
	RegistryRejected = define("registry_rejected", Help{
		Meaning: "The registry did not take the entry.",
		Cause:   "It refused the name or the host's proof of the domain, or it did not answer.",
		Fix:     "Try again if it did not answer; otherwise give the operator the detail.",
		Fields:  "registry_status?",
	})
)
