package npm

import (
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/testkit"
	"mcpgate/notary/fetch"
	"mcpgate/notary/npmtest"
)

func TestEachTarballGetsTheLoginThatNpmSends(t *testing.T) {
	t.Parallel()
	registry, files := npmtest.NewServer(t), npmtest.NewServer(t)
	places := map[string]*npmtest.Server{
		"plain": registry, "team": registry, "team/deep": registry, "teammate": registry, "basic": registry, "user": registry, "both": registry,
		"listed": files, "unlisted": files,
	}
	var names []string
	for folder, server := range places {
		name := strings.ReplaceAll(folder, "/", "-")
		content := map[string]string{"package.json": fmt.Sprintf(`{"name":%q,"version":"1.0.0"}`, name)}
		tarball := npmtest.Tarball(content)
		dist := fmt.Sprintf(`{"dist":{"tarball":%q,"shasum":"%x"}}`, server.Serve(folder+"/a.tgz", tarball), sha1.Sum(tarball))
		registry.Publish(npmtest.Package{Files: content, Metadata: dist})
		names = append(names, name)
	}
	project := registry.NewProject(t)
	npmrc := filepath.Join(project.Home, ".npmrc")
	testkit.WriteFile(t, project.Home, ".npmrc", testkit.ReadFile(t, npmrc)+strings.NewReplacer(
		"REGISTRY", strings.TrimPrefix(registry.URL, "https:"), "FILES", strings.TrimPrefix(files.URL, "https:"), "\n", "\r\n",
	).Replace(`REGISTRY/:_authToken=root== ; a comment
REGISTRY/team:_authToken = "quoted#;"
REGISTRY/team/deep/:_authToken=${PATH}${NOT_SET?}
REGISTRY/basic/:_auth=bWU6cHc=
REGISTRY/user/:username=me
REGISTRY/user/:_password=`+base64.StdEncoding.EncodeToString([]byte("p:ss?"))+`
REGISTRY/both/:_authToken=escaped\;token
REGISTRY/both/:_auth=bWU6cHc=
;FILES/:_authToken=old
FILES/listed/:_authToken='files'
`))
	tarballLogins := func() map[string]string {
		logins := registry.Logins()
		maps.Copy(logins, files.Logins())
		maps.DeleteFunc(logins, func(path, _ string) bool { return !strings.HasSuffix(path, ".tgz") })
		return logins
	}
	if output, err := project.Npm(append([]string{"install"}, names...)...); err != nil {
		t.Fatal(err, output)
	}
	want := tarballLogins()

	client, _ := fetch.New(fetch.Options{Allow: []string{"127.0.0.1"}})
	r, _ := NewRegistry(registry.URL, nil, client.With(Configured(npmrc).Settings))
	for _, name := range names {
		rel, err := r.Resolve(t.Context(), name, "")
		if err == nil {
			_, err = r.Download(t.Context(), rel, t.TempDir())
		}
		if err != nil {
			t.Error(err)
		}
	}
	if got := tarballLogins(); !maps.Equal(got, want) || len(slices.Compact(slices.Sorted(maps.Values(got)))) != 8 {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestALoginThatCannotBeSentSaysWhy(t *testing.T) {
	t.Parallel()
	server := npmtest.NewServer(t)
	server.Serve("a", nil)
	server.RequireLogin("/", "Bearer token")
	for lines, want := range map[string]string{
		"":                                    "_authToken in ~/.npmrc",
		"@:_authToken=${NOT_SET}":             "needs the variable NOT_SET",
		"@:_authToken=s3cret":                 "may have expired",
		"@:username=me\n@:_password=s3cret!!": "not in base64",
	} {
		npmrc := testkit.WriteFile(t, t.TempDir(), "npmrc", strings.ReplaceAll(lines, "@", strings.TrimPrefix(server.URL, "https:")+"/"))
		r, _ := NewRegistry(server.URL, nil, guarded(t, server.CAFile).With(Configured(npmrc).Settings))
		if _, err := r.Resolve(t.Context(), "a", ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %q", lines, err, want)
		}
	}
}

func TestAProjectsNpmrcCountsOnlyIfItIsNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile(".npmrc", []byte("@theirs:registry=https://theirs.invalid/\n//theirs.invalid/:_authToken=${PATH}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if Configured("").Scopes["@theirs"] != "" || Configured(".npmrc").Scopes["@theirs"] == "" {
		t.Error("it must be read when it is named, and only then")
	}
}
