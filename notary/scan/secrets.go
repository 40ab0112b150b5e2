package scan

import "regexp"

// tokenEnd keeps a token from matching the start of a longer run of base64.
const tokenEnd = `(?:[^A-Za-z0-9+/]|$)`

var secretRules = []rule{
	// The header alone occurs in every PEM parser, so a body has to follow it.
	{"private_key", []string{"-----BEGIN "}, anchored(`-----BEGIN (?:RSA |EC |DSA |OPENSSH |PGP )?PRIVATE KEY(?: BLOCK)?-----(?:\\[rn]|[\s"',+])*[A-Za-z0-9+/]{60}`), genuine},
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

// genuine tells a random token from one that somebody typed as an illustration.
func genuine(_, token []byte) bool {
	distinct := map[byte]bool{}
	for _, c := range token[max(0, len(token)-48):] {
		distinct[c] = true
	}
	return len(distinct) >= 10 && !placeholder.Match(token)
}

// genuineOutsideBase64 is for tokens that embedded binary data can spell by chance.
func genuineOutsideBase64(before, token []byte) bool {
	return genuine(before, token) && !base64Run.Match(before)
}
