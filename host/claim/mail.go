package claim

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/wneessen/go-mail"
)

// MailOptions say how the host sends mail. Without them it sends none.
type MailOptions struct {
	// URL is smtp://USER:PASSWORD@HOST:PORT, or smtps:// for TLS from the start. It takes the parameters tls (on or off) and ca (a PEM file).
	URL string
	// From is the sender, perhaps with a name.
	From string
}

const (
	mailTimeout = 15 * time.Second
	// trustTime is how long the probe relies on a login that worked, since providers throttle those who log in every minute.
	trustTime = 10 * time.Minute
)

var errRecipientRefused = errors.New("the recipient is refused")

// A mailer makes a connection for each mail. It is safe for concurrent use.
type mailer struct {
	server smtpServer
	from   string
	// ownName is the host's, which stands in greetings and ids in place of the machine's.
	ownName string
	// workedAt is in Unix seconds, and zero after a failure.
	workedAt atomic.Int64
}

// newMailer returns nil if there is no server. It does not connect.
func newMailer(o MailOptions, publicURL string) (*mailer, error) {
	if o.URL == "" {
		return nil, nil
	}
	server, err := readServer(o.URL)
	if err != nil {
		return nil, fmt.Errorf("MCPGATE_HOST_SMTP_URL: %w", err)
	}
	if err := mail.NewMsg().From(o.From); err != nil {
		return nil, errors.New(`mail needs a sender; set --host-mail-from to an address, such as "Tools <tools@example.com>"`)
	}
	public, err := url.Parse(publicURL)
	if err != nil || public.Hostname() == "" {
		return nil, errors.New("the links in mails need the gateway's URL; set --host-public-url")
	}
	return &mailer{server: server, from: o.From, ownName: public.Hostname()}, nil
}

func (m *mailer) send(ctx context.Context, to, subject, body string) error {
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := errors.Join(message.From(m.from), message.To(to)); err != nil {
		return err
	}
	message.Subject(subject)
	message.SetMessageIDWithValue(rand.Text() + "@" + m.ownName)
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, body)
	err := m.deliver(ctx, message)
	if message.IsDelivered() {
		return nil
	}
	if failure, ok := errors.AsType[*mail.SendError](err); ok && failure.Reason == mail.ErrSMTPRcptTo && failure.ErrorCode() >= 500 {
		return fmt.Errorf("%w: %w", errRecipientRefused, err)
	}
	m.workedAt.Store(0)
	return err
}

// probe checks that the server can be reached, and takes the password.
func (m *mailer) probe(ctx context.Context) error {
	if time.Since(time.Unix(m.workedAt.Load(), 0)) < trustTime {
		return nil
	}
	return m.deliver(ctx)
}

func (m *mailer) deliver(ctx context.Context, messages ...*mail.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, mailTimeout)
	defer cancel()
	// Once it has connected, go-mail ignores the context, and leaves the connection open if the login fails.
	dial := func(dialing context.Context, _, _ string) (net.Conn, error) {
		conn, err := m.server.dial(dialing)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
	client, err := mail.NewClient(m.server.host, append(m.server.options(), mail.WithHELO(m.ownName), mail.WithDialContextFunc(dial))...)
	if err != nil {
		return err
	}
	if err = client.DialAndSendWithContext(ctx, messages...); err == nil {
		m.workedAt.Store(time.Now().Unix())
	}
	return err
}
