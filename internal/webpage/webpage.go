// Package webpage has what all of mcpgate's pages for people share: one style sheet, and the headers that protect them.
package webpage

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"slices"

	"mcpgate/mcpcore"
)

//go:embed style.css
var style string

// Style returns the content of a page's one style element.
func Style() template.CSS { return template.CSS(style) }

// Policy is the name of the header that says what a page may load, and where its forms may lead.
const Policy = "content-security-policy"

// Protections returns the headers of a page that runs no script, loads nothing, and has a secret in its URL.
func Protections() mcpcore.Headers { return slices.Clip(protections) }

var protections = mcpcore.Headers{
	{Name: Policy, Value: "default-src 'none'; style-src '" + styleHash() + "'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"},
	{Name: "x-frame-options", Value: "DENY"},
	{Name: "cross-origin-opener-policy", Value: "same-origin"},
	{Name: "cache-control", Value: "no-store"},
	{Name: "referrer-policy", Value: "no-referrer"},
	{Name: "x-content-type-options", Value: "nosniff"},
	{Name: "x-robots-tag", Value: "noindex"},
}

// styleHash lets the policy allow [Style], and no other.
func styleHash() string {
	sum := sha256.Sum256([]byte(style))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}
