// Package mcpcore is the Model Context Protocol as a tools-only, JSON-only
// HTTP server speaks it: [Parse] reads a message, [Negotiate] decides its
// version, and a [Replier] renders results and errors for that caller.
//
// It does no I/O. Ids, arguments and results stay raw JSON throughout, so
// numbers keep their digits.
package mcpcore

const (
	// MaxRequestBytes is the largest request body.
	MaxRequestBytes = 1 << 20
	// MaxDepth is the deepest nesting of objects and arrays in a request.
	MaxDepth = 64
	// MaxAnswerBytes is the largest upstream body that becomes a result.
	MaxAnswerBytes = 8 << 20
	// MaxReplyBytes bounds a rendered reply. At worst every byte of the answer
	// is escaped to six, and the id fills the request.
	MaxReplyBytes = 6*MaxAnswerBytes + 2*MaxRequestBytes
)
