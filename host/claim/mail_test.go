package claim

import (
	"context"
	"net"
	"strings"
	"testing"

	"mcpgate/host/claim/mailtest"
	"mcpgate/internal/testkit"
)

func mailerFor(t *testing.T, url string) *mailer {
	t.Helper()
	m, err := newMailer(MailOptions{URL: url, From: "Tools <tools@host.example>"}, "https://host.example")
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestTLSIsRequiredBeyondLoopback(t *testing.T) {
	type want struct {
		port            string
		implicit, start bool
	}
	for url, want := range map[string]want{
		"smtp://mail.example":            {"587", false, true},
		"smtp://10.0.0.1:25":             {"25", false, true},
		"smtp://localhost.example":       {"587", false, true},
		"smtp://mail.example:25?tls=off": {"25", false, false},
		" SMTPS://mail.example/\n":       {"465", true, false}, //nolint:gocritic // as it is pasted
		"smtp://mail.example:465":        {"465", true, false},
		"smtp://localhost:25":            {"25", false, false},
		"smtp://[::1]:25":                {"25", false, false},
	} {
		if s, err := readServer(url); err != nil || s.port != want.port || s.implicitTLS != want.implicit || s.startTLS != want.start {
			t.Errorf("%q gives %+v, %v", url, s, err)
		}
	}
}

func TestMistakesInTheSettings(t *testing.T) {
	const good = "smtp://me:hunter2@mail.example"
	for _, c := range []struct{ url, from, public, want string }{
		{"me:hunter2@mail.example", "a@a.example", "https://host.example", "write it as smtp://"},
		{"smtp://me:hunter2", "a@a.example", "https://host.example", "write it as smtp://"},
		{good + "?ssl=true", "a@a.example", "https://host.example", "its only parameters"},
		{good + "?tls=maybe", "a@a.example", "https://host.example", "its only parameters"},
		{good + "?ca=absent.pem", "a@a.example", "https://host.example", "absent.pem"},
		{good, "", "https://host.example", "--host-mail-from"},
		{good, "a@a.example\r\nBcc: b@b.example", "https://host.example", "--host-mail-from"},
		{good, "a@a.example", "", "--host-public-url"},
	} {
		_, err := newMailer(MailOptions{URL: c.url, From: c.from}, c.public)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

func TestDelivery(t *testing.T) {
	const login = "me@host.example:hunter2/#?+@"
	cert := testkit.NewCertificate(t, "127.0.0.1")
	plain := mailtest.Options{Login: login}
	starting, implicit := mailtest.Options{Login: login, Certificate: &cert.Certificate}, mailtest.Options{Login: login, Certificate: &cert.Certificate, ImplicitTLS: true}
	for name, c := range map[string]struct {
		server               mailtest.Options
		before, query, fails string
	}{
		"on loopback":         {plain, "smtp://" + login, "", ""},
		"an escaped password": {plain, "smtp://me%40host.example:hunter2%2F%23%3F+%40", "", ""},
		"STARTTLS":            {starting, "smtp://" + login, "?tls=on&ca=" + cert.CertFile, ""},
		"smtps":               {implicit, "smtps://" + login, "?ca=" + cert.CertFile, ""},
		"no STARTTLS":         {plain, "smtp://" + login, "?tls=on", "does not support STARTTLS"},
		"an unknown CA":       {starting, "smtp://" + login, "?tls=on", "certificate"},
		"a wrong password":    {plain, "smtp://me:hunter2", "", "AUTH failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := mailtest.Start(t, c.server)
			m := mailerFor(t, c.before+"@"+server.Address+c.query)
			for _, err := range []error{m.probe(t.Context()), m.send(t.Context(), "jane@example.com", "Hello", "Text")} {
				if (err == nil) != (c.fails == "") || err != nil && (!strings.Contains(err.Error(), c.fails) || strings.Contains(err.Error(), "hunter2")) {
					t.Fatalf("got %v, want %q", err, c.fails)
				}
			}
			if c.fails == "" && (len(server.Mails()) != 1 || server.Last(t).Encrypted != (c.server.Certificate != nil)) {
				t.Errorf("got %+v", server.Mails())
			}
		})
	}
}

func TestTheProbeTrustsALoginUntilAMailFails(t *testing.T) {
	server := mailtest.Start(t, mailtest.Options{})
	m := mailerFor(t, "smtp://"+server.Address)
	first := m.probe(t.Context())
	server.Stop()
	if second := m.probe(t.Context()); first != nil || second != nil {
		t.Fatal(first, second)
	}
	if m.send(t.Context(), "jane@example.com", "Hello", "Text") == nil || m.probe(t.Context()) == nil {
		t.Error("a server that has stopped counts as working")
	}
}

func TestASilentServerIsLeftWhenTheContextEnds(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		if conn, err := listener.Accept(); err == nil {
			t.Cleanup(func() { _ = conn.Close() })
			_, _ = conn.Write([]byte("220 ready\r\n"))
			_, _ = conn.Read(make([]byte, 1))
		}
	}()
	if err := mailerFor(t, "smtp://"+listener.Addr().String()).probe(ctx); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("got %v, want a closed connection", err)
	}
}
