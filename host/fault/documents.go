package fault

// Codes of documents.
var (
	DocsNotFound = define("docs_not_found", Help{
		Meaning: "You have no such document.",
		Cause:   "It was deleted, or its name is spelled differently.",
		Fix:     "Take its `id` or `name` from `host.docs.list`.",
	})
	DocsTooLarge = define("docs_too_large", Help{
		Meaning: "The document is too large.",
		Cause:   "One may have 2 MiB.",
		Fix:     "Split it into several.",
		Fields:  "bytes, limit_bytes",
	})
	DocsMimeUnsupported = define("docs_mime_unsupported", Help{
		Meaning: "The document is not plain text, Markdown, JSON or CSV.",
		Cause:   "It is a file such as a PDF, or is text in an encoding that `mime` does not name.",
		Fix:     "Send its text, or name the encoding, as in `text/csv; charset=shift_jis`.",
		Fields:  "mime, allowed",
	})
	QuotaDocs = define("quota_docs", Help{
		Meaning: "You have as many documents as your plan allows.",
		Cause:   "A new name would pass `docs_max`.",
		Fix:     "Delete one with `host.docs.delete`, or change plan.",
		Fields:  "plan, limit, used, next",
	})
	QuotaDocsBytes = define("quota_docs_bytes", Help{
		Meaning: "Your documents are as large as your plan allows.",
		Cause:   "This one would pass `docs_bytes_max`.",
		Fix:     "Delete some with `host.docs.delete`, or change plan.",
		Fields:  "plan, limit, used, next",
	})
)
