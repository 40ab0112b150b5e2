package npm

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestParseManifest(t *testing.T) {
	for source, want := range map[string]Manifest{
		"\ufeff" + `{"name":"a","Name":"b"}`:                                                  {Name: "a"},
		`{"scripts":{"preinstall":"a"},"scripts":{"install":"b","install":"c","test":7}}`:     {Scripts: map[string]string{"install": "c"}},
		`{"engines":["node 0.4"],"dependencies":[],"main":false,"os":"linux"}`:                {OS: []string{"linux"}, Engines: map[string]string{"0": "node 0.4"}},
		`{"name":"@s/a","bin":"./cli.js"}`:                                                    {Name: "@s/a", Bin: map[string]string{"a": "cli.js"}},
		`{"bin":{"../../a":"../../b","..":"c","d":""}}`:                                       {Bin: map[string]string{"a": "b"}},
		`{"dependencies":{"a":"1"},"bundledDependencies":true}`:                               {Dependencies: map[string]string{"a": "1"}, Bundled: []string{"a"}},
		`{"peerDependencies":{"a":"","b":""},"peerDependenciesMeta":{"b":{"optional":true}}}`: {PeerDependencies: map[string]string{"a": "", "b": ""}, OptionalPeers: []string{"b"}},
		`{"dependencies":["npm:a@1"],"bundleDependencies":{"b":1},"os":"","bin":["x/c"]}`:     {Dependencies: map[string]string{"0": "npm:a@1"}, Bundled: []string{"b"}, Bin: map[string]string{"c": "x/c"}},
	} {
		got, err := ParseManifest([]byte(source))
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Manifest{}, "DependencyOrder")); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", source, err, diff)
		}
	}
	for _, source := range []string{"", "null", "[]", `{"name":`} {
		if _, err := ParseManifest([]byte(source)); err == nil {
			t.Errorf("%q was accepted", source)
		}
	}
}

func TestInstallScriptsBesideABindingGyp(t *testing.T) {
	for source, want := range map[string][]Script{
		`{"scripts":{"postinstall":"c","prepare":"d"}}`:  {{"install", "node-gyp rebuild"}, {"postinstall", "c"}},
		`{"scripts":{"install":"b","preinstall":"a"}}`:   {{"preinstall", "a"}, {"install", "b"}},
		`{"scripts":{"preinstall":"a"}}`:                 {{"preinstall", "a"}},
		`{"scripts":{"postinstall":""},"gypfile":false}`: {{"install", "node-gyp rebuild"}},
	} {
		m, _ := ParseManifest([]byte(source))
		if diff := cmp.Diff(want, m.InstallScripts(true)); diff != "" {
			t.Errorf("%s\n%s", source, diff)
		}
	}
}

func TestConfigured(t *testing.T) {
	home, prefix := t.TempDir(), t.TempDir()
	for _, name := range []string{"npm_config_registry", "NPM_CONFIG_REGISTRY", "npm_config_userconfig", "NPM_CONFIG_USERCONFIG", "npm_config_globalconfig", "NPM_CONFIG_GLOBALCONFIG"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("npm_config_prefix", prefix)
	t.Setenv("TEAM", "team")
	write := func(file, content string) {
		if os.MkdirAll(filepath.Dir(file), 0o700) != nil || os.WriteFile(file, []byte(content), 0o600) != nil {
			t.Fatal("cannot write", file)
		}
	}
	expect := func(want string) {
		t.Helper()
		if got := Configured("").Registry; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect(publicRegistry)
	write(filepath.Join(prefix, "etc", "npmrc"), "registry=https://global.test/")
	expect("https://global.test/")
	write(filepath.Join(home, ".npmrc"), "\ufeffregistry = \"https://me:secret@user.test/${TEAM}/\" ; ours\r\n@s:registry=https://me:secret@scope.test/\r\n#registry=https://old.test/")
	expect("https://me:secret@user.test/team/")
	if scopes := Configured("").Scopes; scopes["@s"] != "https://me:secret@scope.test/" {
		t.Errorf("got the scopes %v", scopes)
	}
	t.Setenv("NPM_CONFIG_REGISTRY", "https://environment.test/")
	expect("https://environment.test/")
}
