package npm

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/notary/install"
	"mcpgate/notary/npmtest"
)

// shrinkwrapped publishes a package that needs a and c, with a shrinkwrap.
func shrinkwrapped(server *npmtest.Server, name, metadata, shrinkwrap string) {
	server.Publish(npmtest.Package{Metadata: metadata, Files: map[string]string{
		"package.json": fmt.Sprintf(`{"name":%q,"version":"1.0.0","dependencies":{"a":"1","c":"1"}}`, name), shrinkwrapName: shrinkwrap,
	}})
}

func TestAShrinkwrapIsFollowedAsByNpm(t *testing.T) {
	t.Parallel()
	server, r := publish(t, `app@1.0.0 "dependencies":{"new":"1","old":"1","a":"1"}`,
		"a@1.0.0", "a@1.1.0", "b@1.0.0", "b@2.0.0", "c@1.0.0", "dev@1.0.0", `foreign@1.0.0 "os":["aix"]`)
	shrinkwrapped(server, "new", "", `{"lockfileVersion":3,"packages":{"":{},
		"node_modules/a":{"version":"1.0.0","resolved":"`+server.URL+`/a/-/a-1.0.0.tgz"},
		"node_modules/a/node_modules/b":{"version":"2.0.0"},
		"node_modules/alias":{"name":"b","version":"1.0.0"},
		"node_modules/dev":{"version":"1.0.0","dev":true},
		"node_modules/foreign":{"version":"1.0.0","optional":true,"os":["aix"]}}}`)
	shrinkwrapped(server, "old", "", `{"lockfileVersion":1,"dependencies":{
		"a":{"version":"1.0.0","requires":{"b":"2"},"dependencies":{"b":{"version":"2.0.0"}}},
		"alias":{"version":"npm:b@1.0.0"}}}`)

	want := installedByNpm(t, server)
	got, err := dependenciesOfApp(t, r)
	if err != nil || outline(got) != want || !strings.Contains(want, "old>a>b 2") {
		t.Errorf("%v\ngot  %s\nwant %s", err, outline(got), want)
	}
}

func TestAShrinkwrapThatCannotBeFollowed(t *testing.T) {
	t.Parallel()
	const unannounced = `{"_hasShrinkwrap":false}`
	for _, tc := range []struct{ metadata, entry, want string }{
		{"", `"version":"1.0.0","resolved":"git+ssh://git@host.invalid/a.git"`, "from outside the registry"},
		{"", `"version":"1.0.0","resolved":"https://host.invalid/a/-/a-1.0.0.tgz"`, "from outside the registry"},
		{"", `"link":true,"resolved":"lib"`, "from outside the registry"},
		{"", `"version":"1.0.0","integrity":"sha512-AAAA"`, install.ErrIntegrity.Error()},
		{unannounced, `"version":"1.0.0"`, "only some registries announce"},
		{unannounced, `"version":"1.1.0"`, "<nil> []"},
	} {
		server, r := publish(t, `app@1.0.0 "dependencies":{"wrapped":"1"}`, "a@1.0.0", "a@1.1.0", "c@1.0.0")
		shrinkwrapped(server, "wrapped", tc.metadata, `{"packages":{"node_modules/a":{`+tc.entry+`}}}`)
		tree, err := dependenciesOfApp(t, r)
		if got := fmt.Sprint(err, tree.Unsupported); !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %s", tc.entry, got)
		}
	}
}
