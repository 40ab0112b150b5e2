package notary

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// settingsPath matches a path in the home folder. Its group is the file or folder that should name its program.
	settingsPath = regexp.MustCompile(`^~/(?:\.config/configstore/(?:update-notifier-)?|\.config/|\.local/share/|\.local/state/|\.)@?([^/]+)`)
	// nameSuffix matches what may follow the program's name there.
	nameSuffix = regexp.MustCompile(`^(rc|js)?([.-]|$)`)
	// settingsFolders hold every program's settings, and may have to be made first.
	settingsFolders = []string{"~/.local", "~/.local/share", "~/.local/state", "~/.config/configstore"}
	// othersSettings say what agents, editors and tools run or trust. A command cannot claim them by taking their name.
	othersSettings = regexp.MustCompile(`^(claude|codex|cursor|gemini|copilot|codeium|windsurf|continue|cline|zed|mcp|code|vscode|n?vim|emacs|` +
		`npm|yarn|pnpm|node|node_modules|pip|pypi|uv|python|cargo|git|gh|ssh|gnupg|aws|gcloud|azure|kube|docker|net|curl|wget|bash|zsh|fish|local|config)(rc)?(\.|$)`)
)

// ownsSettings reports whether a path is where a command of this name or package would keep its own settings.
func (c *command) ownsSettings(path string) bool {
	if slices.Contains(settingsFolders, path) {
		return true
	}
	match := settingsPath.FindStringSubmatch(strings.ToLower(path))
	if match == nil || othersSettings.MatchString(match[1]) {
		return false
	}
	const shortest = 3
	names := strings.FieldsFunc(c.Package, func(r rune) bool { return strings.ContainsRune("@/=", r) })
	return slices.ContainsFunc(slices.Concat(names, c.aliases, []string{c.Name}), func(name string) bool {
		rest, found := strings.CutPrefix(strings.ReplaceAll(match[1], "_", "-"), strings.ReplaceAll(strings.ToLower(name), "_", "-"))
		return found && len(name) >= shortest && nameSuffix.MatchString(rest)
	})
}
