package claim

import (
	"regexp"
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/text/unicode/norm"

	"mcpgate/internal/printable"
)

// localCharacter leaves out quotes, and the % and ! with which some servers route mail on to another address.
const localCharacter = `[\pL\pM\pN#$&'*+/=?^_{|}~-]`

var (
	inAngleBrackets = regexp.MustCompile(`^[^<>]*<([^<>]*)>[.,;]?$`)
	localPart       = regexp.MustCompile(`^` + localCharacter + `+(\.` + localCharacter + `+)*$`)
	mailDomain      = regexp.MustCompile(`^([a-z0-9-]{1,63}\.)+[a-z][a-z0-9-]{1,62}$`)
)

// readAddress takes an address as it was typed or pasted. It returns it with its domain in ASCII, or else a sentence that says what is wrong.
func readAddress(typed string) (address, problem string) {
	text := printable.Line(norm.NFKC.String(typed)) // a Japanese keyboard has its own @
	if named := inAngleBrackets.FindStringSubmatch(text); named != nil {
		text = named[1]
	}
	text = strings.TrimPrefix(strings.Trim(text, ` "'.,;`), "mailto:")
	local, domain, hasAt := strings.Cut(text, "@")
	local, domain = strings.TrimSpace(local), strings.TrimSpace(domain)
	ascii, err := idna.Lookup.ToASCII(domain)
	switch {
	case !hasAt:
		return "", "Enter an email address, such as name@example.com."
	case strings.Contains(domain, "@"):
		return "", "Enter only one address."
	case len(local) > 64 || len(local+ascii) > 253:
		return "", "This is too long to be an email address."
	case !localPart.MatchString(local):
		return "", "Check the part before the @. It cannot be empty, or have a space, a comma or a stray dot."
	case err != nil || !mailDomain.MatchString(ascii):
		return "", "Check the part after the @. It must be a whole domain, such as example.com."
	}
	return local + "@" + ascii, ""
}

// forPeople writes an address's domain in its own script again.
func forPeople(address string) string {
	local, domain, _ := strings.Cut(address, "@")
	domain, _ = idna.Display.ToUnicode(domain) // it was checked when it was read
	return local + "@" + domain
}

// mailboxOf gives one name to the spellings that many providers deliver to the same person.
func mailboxOf(address string) string {
	local, domain, _ := strings.Cut(strings.ToLower(address), "@")
	local, _, _ = strings.Cut(local, "+")
	return strings.ReplaceAll(local, ".", "") + "@" + domain
}
