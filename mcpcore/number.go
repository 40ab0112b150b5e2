package mcpcore

import (
	"strconv"
	"strings"
)

// maxNumberLength bounds a number's text and its exponent. Schemas compare
// numbers exactly, and 1e999999999 takes minutes to write out.
const maxNumberLength = 400

// maxNumberGrowth bounds what writing out all of a request's numbers adds to it.
// A request filled with 1e399 would otherwise grow to 70 MB.
const maxNumberGrowth = 4 << 20

// PlainNumber writes a valid JSON number without an exponent or redundant zeros,
// losing no digit, so that equal numbers get equal text: 1.50e1 becomes 15.
// It reports false for a number too long to handle, which [Parse] refuses.
func PlainNumber(number string) (string, bool) {
	if len(number) > maxNumberLength {
		return "", false
	}
	unsigned, negative := strings.CutPrefix(number, "-")
	mantissa, exponent, scientific := strings.Cut(strings.ToLower(unsigned), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	if scientific {
		shift, err := strconv.Atoi(exponent)
		if err != nil || shift > maxNumberLength || shift < -maxNumberLength {
			return "", false
		}
		digits, point := whole+fraction, len(whole)+shift
		digits = strings.Repeat("0", max(0, -point)) + digits + strings.Repeat("0", max(0, point-len(digits)))
		whole, fraction = digits[:max(0, point)], digits[max(0, point):]
	}
	plain := strings.TrimLeft(whole, "0")
	if plain == "" {
		plain = "0"
	}
	if fraction = strings.TrimRight(fraction, "0"); fraction != "" {
		plain += "." + fraction
	}
	if negative && plain != "0" {
		plain = "-" + plain
	}
	return plain, true
}

// plainGrowth returns how many bytes [PlainNumber] adds to number. It reports
// false where PlainNumber does.
func plainGrowth(number string) (int, bool) {
	if !strings.ContainsAny(number, "eE") {
		return 0, len(number) <= maxNumberLength
	}
	plain, ok := PlainNumber(number)
	return max(0, len(plain)-len(number)), ok
}
