// Package netrc reads the logins in a .netrc file.
package netrc

import (
	"regexp"
	"strings"

	"mcpgate/internal/bom"
)

var (
	// A token is a comment line, a macro up to its empty line, quoted text or a word.
	token   = regexp.MustCompile(`(?m)^[ \t]*#.*|^[ \t]*macdef\s(?s:.*?)(?:\n\r?\n|\z)|"(?:\\.|[^"\\\n])*"|\S+`)
	escaped = regexp.MustCompile(`\\(.)`)
)

// Find returns the login of a host's first entry. It ignores the default entry, which would go to any host.
func Find(file []byte, host string) (user, password string) {
	tokens, found := token.FindAllString(string(bom.Decode(file)), -1), false
	for i := 0; i+1 < len(tokens); i++ {
		key, value := tokens[i], tokens[i+1]
		if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
			value = escaped.ReplaceAllString(value[1:len(value)-1], "$1")
		}
		switch {
		case found && (key == "machine" || key == "default"):
			return user, password
		case key == "machine":
			found = strings.EqualFold(value, host)
		case found && (key == "login" || key == "user"):
			user = value
		case found && key == "password":
			password = value
		case key != "login" && key != "user" && key != "password" && key != "account":
			continue // it takes no value
		}
		i++
	}
	return user, password
}
