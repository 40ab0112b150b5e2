package envoy_test

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/grpc"

	"mcpgate/e2e/rig"
	"mcpgate/envoy"
	"mcpgate/internal/bom"
	"mcpgate/internal/testkit"
)

// peerEcho responds to each request with the client identity that Envoy reported.
type peerEcho struct {
	extprocv3.UnimplementedExternalProcessorServer
}

func (peerEcho) Process(stream extprocv3.ExternalProcessor_ProcessServer) error {
	m, err := stream.Recv()
	if err != nil {
		return err
	}
	peer := m.GetAttributes()["envoy.filters.http.ext_proc"].GetFields()["connection.uri_san_peer_certificate"]
	return stream.Send(&extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_ImmediateResponse{
		ImmediateResponse: &extprocv3.ImmediateResponse{Status: &typev3.HttpStatus{Code: typev3.StatusCode_OK}, Body: []byte(peer.GetStringValue())},
	}})
}

func TestOnlyAVerifiedCertificateNamesThePeer(t *testing.T) {
	const id, refused = "spiffe://example.org/agent", "(refused)"
	server, known, untrusted := testkit.NewCertificate(t, "127.0.0.1"), testkit.NewCertificate(t, id), testkit.NewCertificate(t, id)
	authorities := t.TempDir()
	trust := func(pem string) { testkit.WriteVolume(t, authorities, map[string]string{"ca.crt": pem}) }
	trust(known.Files(t)["tls.crt"])
	url := startEcho(t, envoy.TLS{CertFile: server.CertFile, KeyFile: server.KeyFile, ClientCAFile: filepath.Join(authorities, "ca.crt")})

	peer := func(shown tls.Certificate) string {
		transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
			RootCAs:              server.Roots,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown, nil },
		}}
		r, err := rig.NewClient(url).Over(transport).Try(t.Context(), http.MethodGet, nil)
		if err != nil {
			return refused
		}
		return r.Body
	}
	if got, want := [3]string{peer(known.Certificate), peer(tls.Certificate{}), peer(untrusted.Certificate)}, [3]string{id, "", refused}; got != want {
		t.Fatalf("a known certificate, none and an untrusted one gave %q, want %q", got, want)
	}

	trust(untrusted.Files(t)["tls.crt"])
	testkit.Eventually(t, "the new authority has replaced the old", func() bool {
		return peer(untrusted.Certificate) == id && peer(known.Certificate) == refused
	})

	// Whether Envoy keeps the last authority or has none, it must not accept everyone.
	trust("")
	for range 20 {
		if peer(known.Certificate) == id {
			t.Fatal("with an empty CA file, an untrusted certificate named the peer")
		}
	}
}

func startEcho(t *testing.T, files envoy.TLS) (url string) {
	t.Helper()
	dir := testkit.ShortTempDir(t)
	command := envoy.Command{
		Binary: rig.Envoy(t), ConfigFile: filepath.Join(dir, "envoy.yaml"), AdminSocket: filepath.Join(dir, "admin"),
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	config := envoy.Config{
		Listen: envoy.Address{Host: "127.0.0.1"}, Admin: &envoy.Address{Socket: command.AdminSocket},
		Processor: envoy.Address{Socket: filepath.Join(dir, "processor")}, TLS: &files,
		Timeout: time.Minute, MaxConnections: 10, MaxHeapBytes: 1 << 30,
	}
	if err := config.WriteFile(command.ConfigFile); err != nil {
		t.Fatal(err)
	}
	l, err := net.Listen("unix", config.Processor.Socket)
	if err != nil {
		t.Fatal(err)
	}
	processor := grpc.NewServer()
	extprocv3.RegisterExternalProcessorServer(processor, peerEcho{})
	go func() { _ = processor.Serve(l) }()
	t.Cleanup(processor.Stop)

	proxy, err := command.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Stop)
	return "https://" + proxy.Addr.String() + "/mcp"
}

// Check must accept a CA file exactly when Envoy does.
func TestCheckAgreesWithEnvoy(t *testing.T) {
	cert := testkit.NewCertificate(t, "localhost")
	good := cert.Files(t)["tls.crt"]
	lines := strings.SplitAfter(good, "\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(good)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		pem   string
		valid bool
	}{
		"plain":                       {good, true},
		"CRLF":                        {strings.ReplaceAll(good, "\n", "\r\n"), true},
		"byte order mark and comment": {bom.Mark + "# Our CA\n" + good, true},
		"byte order mark":             {bom.Mark + good, false},
		"UTF-16":                      {utf16, false},
		"no certificate":              {"text\n", false},
		"last block cut short":        {good + good[:100], false},
		"first block cut short":       {good[:100] + "\n" + good, false},
		"bad base64":                  {good + lines[0] + "!" + strings.Join(lines[1:], ""), false},
		"missing line":                {good + strings.Join(lines[:2], "") + strings.Join(lines[3:], ""), false},
	} {
		t.Run(name, func(t *testing.T) {
			caFile := testkit.WriteFile(t, t.TempDir(), "ca.pem", c.pem)
			files := envoy.TLS{CertFile: cert.CertFile, KeyFile: cert.KeyFile, ClientCAFile: caFile}
			if err := files.Check(); (err == nil) != c.valid {
				t.Errorf("Check returned %v, want valid = %t", err, c.valid)
			}
			// Envoy gets the file as an upstream's CA, which it loads while it validates the configuration.
			out, err := validate(t, envoy.Config{
				Listen: envoy.Address{Host: "127.0.0.1"}, Processor: envoy.Address{Host: "127.0.0.1", Port: 1},
				Clusters: []envoy.Cluster{{Name: "api", StatName: "api", Address: envoy.Address{Host: "127.0.0.1", Port: 1}, CAFile: caFile}},
				Timeout:  time.Minute, MaxConnections: 10, MaxHeapBytes: 1 << 30,
			})
			if (err == nil) != c.valid {
				t.Errorf("Envoy returned %v, want valid = %t:\n%s", err, c.valid, out)
			}
		})
	}
}
