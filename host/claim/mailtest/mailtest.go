// Package mailtest has an SMTP server on loopback, for tests.
package mailtest

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// Options say what a [Server] asks of its clients.
type Options struct {
	// With a Certificate the server offers STARTTLS, or with ImplicitTLS starts in TLS.
	Certificate *tls.Certificate
	ImplicitTLS bool
	// Login is USER:PASSWORD, if the server wants one.
	Login string
}

// A Mail is one that has arrived.
type Mail struct {
	Recipients []string
	Header     mail.Header
	// Body is decoded.
	Body      string
	Encrypted bool
}

// Link returns the last URL in the body.
func (m Mail) Link() string {
	links := regexp.MustCompile(`https?://\S+`).FindAllString(m.Body, -1)
	return links[len(links)-1]
}

// A Server refuses the recipients whose address starts with "nobody".
type Server struct {
	Address string
	// Stop leaves nothing listening at Address.
	Stop func()

	mu    sync.Mutex
	mails []Mail
}

// Start returns a server that stops with the test.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Address: listener.Addr().String()}
	server := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) {
		_, encrypted := conn.TLSConnectionState()
		return &session{server: s, login: o.Login, mail: Mail{Encrypted: encrypted}}, nil
	}))
	server.AllowInsecureAuth, server.EnableSMTPUTF8, server.ErrorLog = true, true, log.New(io.Discard, "", 0)
	if o.Certificate != nil {
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{*o.Certificate}}
	}
	if o.ImplicitTLS {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	go server.Serve(listener) //nolint:errcheck // it ends when the listener closes
	s.Stop = func() { _ = errors.Join(server.Close(), listener.Close()) }
	t.Cleanup(s.Stop)
	return s
}

// Mails returns all that have arrived, oldest first.
func (s *Server) Mails() []Mail {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.mails)
}

// Last returns the newest mail.
func (s *Server) Last(t testing.TB) Mail {
	t.Helper()
	mails := s.Mails()
	if len(mails) == 0 {
		t.Fatal("no mail has arrived")
	}
	return mails[len(mails)-1]
}

type session struct {
	server       *Server
	login, given string
	mail         Mail
}

func (s *session) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		if s.given = user + ":" + password; s.given != s.login {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (s *session) Mail(string, *smtp.MailOptions) error {
	if s.given != s.login {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	if strings.HasPrefix(to, "nobody") {
		return &smtp.SMTPError{Code: 550, Message: "there is no " + to}
	}
	s.mail.Recipients = append(s.mail.Recipients, to)
	return nil
}

func (s *session) Data(r io.Reader) error {
	raw, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	message, err := mail.ReadMessage(bytes.NewReader(raw))
	if err != nil {
		return err
	}
	body, err := io.ReadAll(quotedprintable.NewReader(message.Body))
	s.mail.Header, s.mail.Body = message.Header, string(body)
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	s.server.mails = append(s.server.mails, s.mail)
	return err
}

func (s *session) Reset()        { s.mail.Recipients = nil }
func (s *session) Logout() error { return nil }
