package pypi

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"

	"mcpgate/internal/netrc"
	"mcpgate/internal/pip"
	"mcpgate/notary/fetch"
)

// Settings returns how pip would reach its indexes. Their logins are in their URLs, or in netrcFile, by default the user's.
func Settings(netrcFile string) fetch.Settings {
	settings := pip.Settings()
	home, _ := os.UserHomeDir()
	netrcFile = cmp.Or(netrcFile, os.Getenv("NETRC"), filepath.Join(home, ".netrc"))
	return fetch.Settings{
		Proxy:     settings["proxy"],
		CAFiles:   []string{cmp.Or(settings["cert"], os.Getenv("REQUESTS_CA_BUNDLE"))},
		FileHosts: []string{publicFileHost},
		// Only the index's own entry is used. The others are for services that a link on its pages must not reach.
		Logins: func(index *url.URL) []fetch.Login {
			text, _ := os.ReadFile(netrcFile)
			if user, password := netrc.Find(text, index.Hostname()); user+password != "" {
				return []fetch.Login{fetch.BasicLogin(index, user, password)}
			}
			return nil
		},
		HowToLogIn: "put user:password@ in pip's index-url, or the index's host in ~/.netrc",
	}
}
