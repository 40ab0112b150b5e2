package hostfile

import (
	"regexp"
	"strings"
)

// This file decides what may stand in a config. Nothing marks a secret, so it
// lists what is known to be plain, and all other text moves to a variable.
// That costs only legibility.

var (
	// secretName matches the name of a flag or a variable whose value is never plain.
	secretName = regexp.MustCompile(`(?i)key|token|secret|pass|pw|auth|cred|cookie|session|bearer|header|jwt|sign|salt|private|licen[cs]e|` +
		`dsn|conn|user|login|webhook|(^|[^a-z])(pat|pin|otp|code|sid|sk|ak)($|[^a-z])`)
	// secretWord matches a word that marks the text around it as a secret, such as the sk of sk-live.
	secretWord = regexp.MustCompile(`(?i)^((api)?key|token|secret|pass(word|wd)?|pwd?|bearer|[sprk]k|gh[pousr]|(gl)?pat|xox[a-z]|hf)$`)
	// setting matches the name of a variable that holds an ordinary word.
	setting = regexp.MustCompile(`(?i)(^|_)(TZ|TIMEZONE|LANG|LOCALE|LEVEL|ENV|MODE|REGION|TRANSPORT|ENCODING|FORMAT|PATH|DIR|HOST|TOOLSETS)$`)

	switchOrNumber = regexp.MustCompile(`(?i)^(true|false|yes|no|on|off|\d{1,5})$`)
	plainURL       = regexp.MustCompile(`^([a-z+]+://[^@]*)$`)
	separators     = regexp.MustCompile(`[/\\@.,:_+~=<>^*-]+`)
	word           = regexp.MustCompile(`^([a-z]{0,20}|[A-Z]{1,6}|[A-Z][a-z]|[a-z]{0,12}([A-Z][a-z]{2,12}){1,4}|\d{1,5}|v\d{1,2})$`)
	// numberedWord matches python3 and neo4j, and as well many a password.
	numberedWord    = regexp.MustCompile(`^[A-Za-z][a-z]{0,11}\d{1,2}[a-z]?$`)
	unpronounceable = regexp.MustCompile(`[^aeiouy]{5}`)
	userAndPassword = regexp.MustCompile(`:.*@|^[A-Za-z][^/]*:[^/\\]*[A-Za-z][^/\\]*$`)
)

// isWords reports whether text is ordinary words and small numbers, joined as in a name or a path.
func isWords(t template) bool { return allWords(t, word.MatchString) }

// isName is [isWords] for the name of a program, a package, a file or a host, whose words may end in digits.
func isName(t template) bool {
	return allWords(t, func(w string) bool { return word.MatchString(w) || numberedWord.MatchString(w) })
}

func allWords(t template, isWord func(string) bool) bool {
	text := marked.ReplaceAllString(t, "/")
	if strings.HasPrefix(text, "/") {
		text = strings.ReplaceAll(text, " ", "/") // Only a path may have spaces.
	}
	for _, w := range separators.Split(text, -1) {
		if !isWord(w) || secretWord.MatchString(w) || len(w) >= 12 && unpronounceable.MatchString(strings.ToLower(w)) {
			return false
		}
	}
	return !userAndPassword.MatchString(text)
}

// isLocation reports whether text is a path, or a URL with no user, query or token.
func isLocation(t template) bool {
	text := strings.TrimLeft(marked.ReplaceAllString(t, ""), ".~")
	if _, rest, ok := strings.Cut(text, "://"); ok {
		host, path, _ := strings.Cut(rest, "/")
		return plainURL.MatchString(text) && isName(host) && isWords(path) && !strings.Contains(rest, "=")
	}
	return strings.HasPrefix(text, "/") && isName(text)
}

// hide moves the text around a template's references to variables, which it names after the source and label.
func (c *converter) hide(t template, label string) template {
	parts := strings.Split(t, mark)
	for i, part := range parts {
		switch isReference := i%2 == 1; {
		case isReference:
			parts[i] = mark + part + mark
		case part != "" && (len(parts) == 1 || strings.Trim(part, " :/@,") != ""):
			parts[i] = c.variables.add(c.variableFor(label), part)
		}
	}
	return strings.Join(parts, "")
}

// variableFor avoids repeating the source's name, as MCP_GITHUB_GITHUB_TOKEN would.
func (c *converter) variableFor(label string) string {
	if name := variableName(label); strings.HasPrefix(name, variableName(c.name)+"_") {
		return name
	}
	return variableName(c.name, label)
}

func (c *converter) hideUnless(plain bool, t template, label string) template {
	if plain {
		return t
	}
	return c.hide(t, label)
}

// envValue returns what stands in the config for a variable's value.
func (c *converter) envValue(name string, value template) template {
	plain := switchOrNumber.MatchString(value) || isLocation(value) || setting.MatchString(name) && isWords(value)
	return c.hideUnless(plain && !secretName.MatchString(name), value, name)
}

var authScheme = regexp.MustCompile(`(?i)^(bearer|basic|token) +`)

// headerValue keeps nothing of a header but its scheme.
func (c *converter) headerValue(name string, value template) template {
	scheme := authScheme.FindString(value)
	return scheme + c.hide(value[len(scheme):], name)
}

var (
	// flagName does not match -pSECRET.
	flagName   = regexp.MustCompile(`^(--[a-z]{1,20}([-_.][a-z]{1,20}|[A-Z][a-z]{1,12})*|--|-[A-Za-z]|-[a-oq-z][a-z]{1,2}|-(port|password|token|key|config|transport))$`)
	assignment = regexp.MustCompile(`(?s)^([A-Z_][A-Z0-9_]*|[a-z][a-z_.-]*)=([^=].*)$`)
	envName    = regexp.MustCompile(`^[A-Z]+\d{0,2}[A-Z]?(_[A-Z]*\d{0,2}[A-Z]?)*$`)
	// launcherFlag matches the flags of npx, uvx, python and docker that come before a package, an image or a path.
	launcherFlag = regexp.MustCompile(`^(-[yimqvw]|-it|-jar|--|--(yes|rm|init|from|with|package|python|directory))$`)
	imageTag     = regexp.MustCompile(`:(latest|main|stable)$`)
)

// arguments returns what stands in the config for a command line.
func (c *converter) arguments(args []template) (plain []template) {
	previous := ""
	for _, arg := range args {
		plain = append(plain, c.argument(previous, arg))
		previous = arg
	}
	return plain
}

func (c *converter) argument(previous, arg template) template {
	name, value, joined := strings.Cut(arg, "=")
	switch {
	case flagName.MatchString(arg):
		return arg
	case joined && flagName.MatchString(name):
		return name + "=" + c.operand(name, value)
	}
	return c.operand(previous, arg)
}

// operand judges an argument that is not a flag by its own shape, and by what comes before it.
func (c *converter) operand(previous, arg template) template {
	afterFlag := strings.HasPrefix(previous, "-") && !strings.Contains(previous, "=") && !launcherFlag.MatchString(previous)
	label := "arg"
	if afterFlag && flagName.MatchString(previous) {
		label = previous
	}
	setsEnv := previous == "-e" || previous == "--env"
	match := assignment.FindStringSubmatch(arg)
	switch {
	case afterFlag && secretName.MatchString(previous), secretWord.MatchString(previous):
		return c.hide(arg, label)
	case match != nil && (envName.MatchString(match[1]) || isWords(match[1])):
		return match[1] + "=" + c.envValue(match[1], match[2])
	case setsEnv && envName.MatchString(arg), isLocation(arg):
		return arg
	case strings.Contains(arg, "://"), strings.HasPrefix(arg, "-"), afterFlag && len(previous) == 2: // Nothing says what -k or -p is for.
		return c.hide(arg, label)
	case afterFlag:
		return c.hideUnless(isWords(arg), arg, label)
	}
	return c.hideUnless(isName(imageTag.ReplaceAllString(arg, "")), arg, label)
}
