package kind

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/jsontree"
	"mcpgate/mcpcore"
)

// credentialWords end the names under which a token may have been written out.
const credentialWords = `(?:key|token|secret|password|passwd|pwd|auth|authorization|sig|signature|credentials?)`

var (
	credentialName    = regexp.MustCompile(`(?i)` + credentialWords + `$`)
	credentialInText  = regexp.MustCompile(`(?i)(` + credentialWords + `(?:=|"\s*:\s*"))[^&#"{]+`)
	secretPlaceholder = regexp.MustCompile(`\{\{\s*secret\..*?\}\}`)
	anyPlaceholder    = regexp.MustCompile(`\{\{[^(]*?\}\}`) // but one with a default
	plainHeaders      = []string{"accept", "accept-language", "content-type", "user-agent"}
)

// Redact returns a spec as another tenant may see it, and the fields that it has left out or changed. It has no
// variables and names no secret, so a copy cannot use its new owner's. A request also loses what may be a written-out token.
func (k *Kind) Redact(spec jsontext.Value) (_ jsontext.Value, omitted []string) {
	var out mcpcore.Object
	for _, field := range jsontree.Members(spec) {
		switch {
		case field.Name == "env", field.Name == "secrets":
			omitted = append(omitted, field.Name)
		case k == HTTP && field.Name == "headers":
			out.Add(field.Name, redactHeaders(field.Value, &omitted))
		case k == HTTP && slices.Contains([]string{"url", "query", "body"}, field.Name):
			out.Add(field.Name, redactValue(field.Name, field.Value, &omitted))
		default:
			out.Add(field.Name, field.Value)
		}
	}
	return out.JSON(), omitted
}

// isWrittenOut reports whether a template has text of its own, beside its placeholders.
func isWrittenOut(template string) bool {
	return strings.TrimSpace(anyPlaceholder.ReplaceAllString(template, "")) != ""
}

// redactHeaders keeps only those that are known to hold no token, since servers take one under any name.
func redactHeaders(headers jsontext.Value, omitted *[]string) jsontext.Value {
	var out mcpcore.Object
	for _, header := range jsontree.Members(headers) {
		text := asText(header.Value)
		if secretPlaceholder.MatchString(text) || isWrittenOut(text) && !slices.Contains(plainHeaders, strings.ToLower(header.Name)) {
			*omitted = append(*omitted, "headers."+header.Name)
		} else {
			out.Add(header.Name, header.Value)
		}
	}
	return out.JSON()
}

func redactValue(path string, value jsontext.Value, omitted *[]string) jsontext.Value {
	switch value.Kind() {
	case '{':
		var out mcpcore.Object
		for _, member := range jsontree.Members(value) {
			out.Add(member.Name, redactValue(path+"."+member.Name, member.Value, omitted))
		}
		return out.JSON()
	case '[':
		var items []string
		for item := range mcpcore.Items(value) {
			items = append(items, string(redactValue(path+"."+strconv.Itoa(len(items)), item, omitted)))
		}
		return jsontext.Value("[" + strings.Join(items, ",") + "]")
	case '"':
		text := asText(value)
		hidden := credentialInText.ReplaceAllString(secretPlaceholder.ReplaceAllString(text, "***"), "${1}***")
		if credentialName.MatchString(path) && isWrittenOut(text) {
			hidden = "***"
		}
		if hidden != text {
			*omitted = append(*omitted, path)
			return mcpcore.String(hidden)
		}
	}
	return value
}
