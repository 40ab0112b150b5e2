package npm

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"mcpgate/internal/bom"
	"mcpgate/notary/fetch"
)

const publicRegistry = "https://registry.npmjs.org/"

var (
	variable = regexp.MustCompile(`\$\{([^${}?]+)(\?)?\}`)
	// unquotedText is a value up to its comment.
	unquotedText = regexp.MustCompile(`^(\\.?|[^\\;#])*`)
	unescape     = strings.NewReplacer(`\\`, `\`, `\;`, ";", `\#`, "#")
)

// Config is what npm's settings say about registries.
type Config struct {
	Registry string
	Scopes   map[string]string // the registries of the scopes that have their own
	Settings fetch.Settings
}

// Configured reads npm's settings without running npm: from the environment, the file npmrc
// unless that is empty, the user's npmrc and the global one.
//
// A project's own npmrc counts only if the user names it here. Whoever wrote
// it could otherwise send any of the user's variables to any host, as a token.
func Configured(npmrc string) Config {
	prefix := nodePrefix()
	s := readSettings(npmrc, prefix)
	config := Config{Registry: cmp.Or(s["registry"], publicRegistry), Scopes: map[string]string{}, Settings: fetch.Settings{
		Proxy: cmp.Or(s["https-proxy"], s["proxy"]), NoProxy: strings.ReplaceAll(s["noproxy"], "\n", ","),
		CAFiles: []string{inHome(s["cafile"]), os.Getenv("NODE_EXTRA_CA_CERTS")}, CAText: s["ca"],
		Logins:     func(*url.URL) []fetch.Login { return readSettings(npmrc, prefix).logins() },
		HowToLogIn: "run npm login, or set //HOST/PATH/:_authToken in ~/.npmrc; a project's .npmrc is read only if the npmrc flag names it",
	}}
	for key, value := range s {
		if scope, ok := strings.CutSuffix(key, ":registry"); ok && strings.HasPrefix(scope, "@") && value != "" {
			config.Scopes[scope] = value
		}
	}
	return config
}

type settings map[string]string

func readSettings(npmrc, prefix string) settings {
	s := environmentSettings()
	userconfig := cmp.Or(s["userconfig"], "~/.npmrc")
	s.addFile(npmrc)
	s.addFile(userconfig)
	s.addFile(cmp.Or(s["globalconfig"], filepath.Join(cmp.Or(s["prefix"], os.Getenv("PREFIX"), prefix), "etc", "npmrc")))
	return s
}

func environmentSettings() settings {
	const prefix = "npm_config_"
	s := settings{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if len(name) <= len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) {
			continue
		}
		key := name[len(prefix):]
		if !strings.HasPrefix(key, "//") {
			key = strings.ReplaceAll(strings.ToLower(key), "_", "-")
		}
		s[key] = cmp.Or(strings.TrimSpace(value), s[key])
	}
	return s
}

// addFile takes from an npmrc the settings that s lacks. A missing file has none. A list has a line for each item.
func (s settings) addFile(file string) {
	content, _ := os.ReadFile(inHome(file))
	found := settings{} // the last of equal keys wins
	for line := range strings.Lines(string(bom.Decode(content))) {
		key, value, _ := strings.Cut(line, "=")
		key, value = parseValue(key), parseValue(value)
		if strings.HasPrefix(key, "[") {
			break // what follows belongs to a section
		}
		if list, ok := strings.CutSuffix(key, "[]"); ok {
			key, value = list, strings.TrimSpace(found[list]+"\n"+value)
		}
		if key != "" && value != "null" && value != "false" {
			found[key] = value
		}
	}
	for key, value := range found {
		s[key] = cmp.Or(s[key], value)
	}
}

// parseValue drops a comment or quotes, and fills in variables. Like npm, it keeps ${NAME} if that is not set.
func parseValue(text string) string {
	text = strings.TrimSpace(text)
	var quoted string
	switch {
	case len(text) > 1 && text[0] == '\'' && text[len(text)-1] == '\'':
		text = text[1 : len(text)-1]
	case strings.HasPrefix(text, `"`) && json.Unmarshal([]byte(text), &quoted) == nil:
		text = quoted
	default:
		text = strings.Trim(unescape.Replace(unquotedText.FindString(text)), " \t\"'")
	}
	return variable.ReplaceAllStringFunc(text, func(reference string) string {
		value, isSet := os.LookupEnv(strings.Trim(reference, "${?}"))
		if !isSet && !strings.HasSuffix(reference, "?}") {
			return reference
		}
		return strings.TrimSpace(value)
	})
}

// logins has one for each //host/path/ with a token, an _auth, or a user name and password, in npm's order of preference.
func (s settings) logins() (logins []fetch.Login) {
	for key := range s {
		colon := strings.LastIndex(key, ":")
		if !strings.HasPrefix(key, "//") || colon < 0 {
			continue
		}
		get := func(name string) string { return s[key[:colon+1]+name] }
		login, secret := fetch.Login{Prefix: key[2:colon]}, ""
		switch name := key[colon+1:]; {
		case s[key] == "":
			continue
		case name == "_authToken":
			login.Authorization, secret = "Bearer "+s[key], s[key]
		case name == "_auth" && get("_authToken") == "":
			login.Authorization, secret = "Basic "+s[key], s[key]
		case name == "_password" && get("username") != "" && get("_authToken")+get("_auth") == "":
			password, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(s[key], "="))
			login.Authorization, secret = fetch.Basic(get("username"), string(password)), get("username")+s[key]
			if err != nil {
				login.Authorization, login.Problem = "", "the _password in npm's settings is not in base64, as npm needs it"
			}
		default:
			continue
		}
		if unset := variable.FindStringSubmatch(secret); unset != nil {
			login.Authorization, login.Problem = "", "the login in npm's settings needs the variable "+unset[1]+", which is not set"
		}
		logins = append(logins, login)
	}
	return logins
}

func inHome(file string) string {
	if rest, ok := strings.CutPrefix(file, "~/"); ok {
		home, _ := os.UserHomeDir()
		return filepath.Join(home, rest)
	}
	return file
}

// nodePrefix is the folder above the one that holds node.
func nodePrefix() string {
	node, err := exec.LookPath("node")
	if err == nil {
		node, err = filepath.EvalSymlinks(node)
	}
	if err != nil {
		return "/usr/local"
	}
	return filepath.Dir(filepath.Dir(node))
}
