package scan

import (
	"bytes"
	"regexp"
)

// A rule runs its pattern only where one of its literals occurs, which keeps a
// scan near the speed of a substring search.
type rule struct {
	name     string
	literals []string
	pattern  *regexp.Regexp // anchored at the literal
	// accept filters out false positives. It gets the line up to the match, and the match.
	accept func(before, match []byte) bool
}

// effort counts the slow steps of a scan. Without a bound on it, a package made
// of near misses could stall a scan.
type effort int

const (
	patternEffort effort = 1
	acceptEffort  effort = 10
	maxEffort     effort = 100_000
)

func anchored(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + pattern + `)`)
}

// find returns the offset of the first match in w.
func (r rule) find(w window, spent *effort) (offset int, found bool) {
	end := w.to
	for _, literal := range r.literals {
		needle := []byte(literal)
		for at := w.from; at < end && *spent <= maxEffort; at += len(needle) {
			skip := bytes.Index(w.text[at:], needle)
			at += skip
			if skip < 0 || at >= end {
				break
			}
			if r.matchesAt(w.text, at, spent) {
				end, found = at, true
			}
		}
	}
	return end, found
}

func (r rule) matchesAt(text []byte, at int, spent *effort) bool {
	before := text[max(0, at-contextBytes):at]
	if endsInWord(before) {
		return false
	}
	*spent += patternEffort
	match := r.pattern.Find(text[at:min(len(text), at+contextBytes)])
	if match == nil {
		return false
	}
	*spent += acceptEffort
	return r.accept(before[bytes.LastIndexByte(before, '\n')+1:], match)
}

// endsInWord reports whether what follows text would be the middle of a word.
// The n of an escaped line break does not count as a letter.
func endsInWord(text []byte) bool {
	if len(text) == 0 || bytes.HasSuffix(text, []byte(`\n`)) {
		return false
	}
	c := text[len(text)-1]
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// tokenEnd keeps a token from matching the start of a longer run of base64.
const tokenEnd = `(?:[^A-Za-z0-9+/]|$)`

var keyRules = []rule{
	// The header alone occurs in every PEM parser, so a body has to follow it.
	{"private_key", []string{"-----BEGIN "}, anchored(`-----BEGIN (?:RSA |EC |DSA |OPENSSH |PGP )?PRIVATE KEY(?: BLOCK)?-----(?:\\[rn]|[\s"',+])*[A-Za-z0-9+/]{60}`), genuine},
}

// sampleFile matches tests, examples and documentation. A private key there was made for them, whereas a token has to be issued.
var sampleFile = regexp.MustCompile(`(?i)(?:^|/)(?:_*(?:tests?|testing|testdata|specs?|fixtures?|examples?|samples?|demos?|docs?)_*/|test[_.-][^/]*$|(?:METADATA|PKG-INFO)$)` +
	`|[._-](?:test|spec)\.\w+$|\.(?:md|markdown|rst|d\.[cm]?ts)$`)

var tokenRules = []rule{
	{"aws_access_key", []string{"AKIA", "ASIA"}, anchored(`A[KS]IA[A-Z2-7]{16}` + tokenEnd), genuineOutsideBase64},
	{"github_token", []string{"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"}, anchored(`(?:gh._[A-Za-z0-9]{36}|github_pat_\w{82})` + tokenEnd), genuine},
	{"npm_token", []string{"npm_"}, anchored(`npm_[A-Za-z0-9]{36}` + tokenEnd), genuine},
	{"slack_token", []string{"xox"}, anchored(`xox[bpa]-(?:\d{8,14}-){2,3}[A-Za-z0-9]{24,34}`), genuine},
	{"stripe_live_key", []string{"sk_live_", "rk_live_"}, anchored(`.k_live_[A-Za-z0-9]{24,}`), genuine},
	{"kenwea_agent_key", []string{"kw_agent_"}, anchored(`kw_agent_[\w-]*[A-Za-z0-9]{20}[\w-]*`), genuine},
}

var (
	placeholder = regexp.MustCompile(`(?i)example|sample|dummy|redacted|placeholder|your_?(?:api|key|token)|xxxxx|0000000|1234567|abcdefg` +
		// The tokens in GitHub's and Stripe's own documentation.
		`|16C7e42F292c6912E7710c838347Ae178B4a|4eC39HqLyjWDarjtT1zdp7dc`)
	base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{40}[+/]$`)
)

// genuine reports whether a token looks random, unlike a placeholder in an example.
func genuine(_, token []byte) bool {
	distinct := map[byte]bool{}
	for _, c := range token[max(0, len(token)-48):] {
		distinct[c] = true
	}
	return len(distinct) >= 10 && !placeholder.Match(token)
}

// genuineOutsideBase64 is for tokens that embedded binary data can contain by chance.
func genuineOutsideBase64(before, token []byte) bool {
	return genuine(before, token) && !base64Run.Match(before)
}

const (
	shell    = `(?:sudo\s+(?:-\w+\s+)*)?(?:(?:/usr)?/bin/)?(?:ba|z|da)?sh\b`
	download = `(?:curl|wget)\s`
	decode   = `(?:atob\s*\(|(?:new\s+)?Buffer(?:\.from)?\s*\([^()]*,\s*["']base64["']|(?:base64\.)?b64decode\s*\()`
)

var dangerRules = []rule{
	{"download_piped_to_shell", []string{"curl", "wget"}, anchored(download + `[^|;\n]*\|\s*` + shell), runs},
	{"download_piped_to_shell", []string{"sh -c", "bash -c", "sh <(", "bash <("}, anchored(`\w+ (?:-c\s+\\?["']?\$\(|<\()\s*` + download), runs},
	{"reverse_shell", []string{"sh -i", "bash -i"}, anchored(`\w+ -i\s*(?:>&|&>|[<>])\s*/dev/(?:tcp|udp)/`), runs},
	{"reverse_shell", []string{"nc -", "ncat -"}, anchored(`\w+ (?:-\w+ )*-[ec]\s+` + shell), runs},
	{"eval_of_base64", []string{"eval(", "eval (", "exec(", "Function("}, anchored(`\w+\s*\(\s*` + decode), evaluates},
	{"eval_of_base64", []string{"base64 -"}, anchored(`base64 (?:-d|-D|--decode)\s*\|\s*` + shell), runs},
}

var (
	comment = regexp.MustCompile(`^\s*(?:#|//|/?\*)`)
	// commandStart matches text after which a shell would take the next word as a command.
	commandStart = regexp.MustCompile(`(?:^|[;&|(]|\b(?:then|do|else|sudo|exec))\s*(?:(?:/usr)?/bin/)?$`)
	// launch matches text that ends inside a string which is handed to a shell.
	launch  = regexp.MustCompile(`(?:\b(?:exec|execSync|execa\w*|spawn|spawnSync|system|[pP]open|run|call|check_output)\)?\(|\bsh -c |<!@?\()[^)]*$`)
	message = regexp.MustCompile(`\b(?:echo|printf)\s+(?:-\w+\s+)?(?:"[^"]*|'[^']*)$`)
)

// runs reports whether a match is a command and not a mention of one: many tools print
// "install it with curl ... | sh" as advice.
func runs(before, _ []byte) bool {
	return !comment.Match(before) && (launch.Match(before) || commandStart.Match(before) && !message.Match(before))
}

// evaluates excludes methods such as a regular expression's exec.
func evaluates(before, match []byte) bool {
	method := len(before) > 0 && before[len(before)-1] == '.' && string(match[:4]) == "exec"
	return !method && !comment.Match(before)
}
