package fault

// Codes of delegated keys.
var (
	ScopeEscalation = define("scope_escalation", Help{
		Meaning: "The new key would be able to do more than a key delegated from yours may.",
		Cause:   "It asks for a scope, a tool, a lifetime or a depth beyond yours; excess says which.",
		Fix:     "Ask for no more than host.whoami shows, and for no scope that reaches secrets.",
	})
	KeyRevoked = define("key_revoked", Help{
		Meaning: "The key has been revoked.",
		Cause:   "host.key.revoke was called on it, or on a key that it came from.",
		Fix:     "Ask whoever gave it to you for a new one, or sign in again.",
	})
	KeyExpired = define("key_expired", Help{
		Meaning: "The key or the access token has expired.",
		Cause:   "Its lifetime has passed.",
		Fix:     "Ask whoever gave it to you for a new one, or have your client refresh the token.",
	})
	KeyNotFound = define("key_not_found", Help{
		Meaning: "No key at or below yours has that label.",
		Cause:   "The label is misspelled, or the key came from another or ended long ago.",
		Fix:     "Take a label from host.key.list.",
	})
	LabelTaken = define("label_taken", Help{
		Meaning: "A key of this tenant has that label.",
		Cause:   "The label is own or url, or that of a key which is still good.",
		Fix:     "Choose another label, or leave it out.",
	})
	HasChildren = define("has_children", Help{
		Meaning: "The key was not revoked, because keys delegated from it are still good.",
		Cause:   "No key may outlast its parent.",
		Fix:     "Pass cascade to revoke them all.",
	})
)
