package scan

import "regexp"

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

// runs tells a command from a mention of one: many honest tools print
// "install it with curl ... | sh" as advice.
func runs(before, _ []byte) bool {
	return !comment.Match(before) && (launch.Match(before) || commandStart.Match(before) && !message.Match(before))
}

// evaluates leaves out methods such as a regular expression's exec.
func evaluates(before, match []byte) bool {
	method := len(before) > 0 && before[len(before)-1] == '.' && string(match[:4]) == "exec"
	return !method && !comment.Match(before)
}
