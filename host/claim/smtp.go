package claim

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/wneessen/go-mail"

	"mcpgate/internal/certs"
)

// An smtpServer is what [MailOptions.URL] says.
type smtpServer struct {
	host, port     string
	user, password string
	// With implicitTLS the connection starts in TLS, and with startTLS it must turn to it.
	implicitTLS, startTLS bool
	tls                   *tls.Config
}

// readServer's errors never repeat the URL, which holds a password.
func readServer(text string) (s smtpServer, _ error) {
	scheme, rest, _ := strings.Cut(strings.Trim(text, " \t\r\n\"'"), "://")
	// Passwords are pasted in as they are, with characters that would end a URL's authority.
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		user, password, _ := strings.Cut(rest[:at], ":")
		s.user, s.password, rest = unescape(user), unescape(password), rest[at+1:]
	}
	u, err := url.Parse(scheme + "://" + rest)
	if err != nil || u.Scheme != "smtp" && u.Scheme != "smtps" || u.Hostname() == "" {
		return s, errors.New("write it as smtp://USER:PASSWORD@HOST:587, or as smtps://USER:PASSWORD@HOST:465")
	}
	s.host, s.port = u.Hostname(), cmp.Or(u.Port(), map[string]string{"smtp": "587", "smtps": "465"}[u.Scheme])
	s.implicitTLS = u.Scheme == "smtps" || s.port == "465"

	query := u.Query()
	roots, err := certs.LoadWithSystem(query.Get("ca"))
	if err != nil {
		return s, err
	}
	s.tls = &tls.Config{ServerName: s.host, RootCAs: roots}
	choice := query.Get("tls")
	query.Del("ca")
	query.Del("tls")
	if len(query) > 0 || choice != "" && choice != "on" && choice != "off" {
		return s, errors.New("its only parameters are tls=on, tls=off and ca=FILE")
	}
	loopback := s.host == "localhost" || net.ParseIP(s.host).IsLoopback()
	s.startTLS = !s.implicitTLS && (choice == "on" || choice == "" && !loopback)
	return s, nil
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func (s smtpServer) dial(ctx context.Context) (net.Conn, error) {
	address := net.JoinHostPort(s.host, s.port)
	if s.implicitTLS {
		return (&tls.Dialer{Config: s.tls}).DialContext(ctx, "tcp", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (s smtpServer) options() []mail.Option {
	options := []mail.Option{mail.WithTLSPolicy(mail.NoTLS)}
	if s.startTLS {
		options = []mail.Option{mail.WithTLSPolicy(mail.TLSMandatory), mail.WithTLSConfig(s.tls)}
	}
	if s.user != "" { // whether the password may go in the clear has been settled above
		options = append(options, mail.WithUsername(s.user), mail.WithPassword(s.password), mail.WithOpportunisticSMTPAuth(mail.SMTPAuthPlainNoEnc, mail.SMTPAuthLoginNoEnc))
	}
	return options
}
