package approval

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"mcpgate/gate/store"
	"mcpgate/internal/printable"
	"mcpgate/internal/wait"
)

const (
	maxWebhooksAtOnce = 256
	webhookTries      = 4
	webhookTimeout    = 10 * time.Second
	firstRetryWait    = time.Second
	maxRetryWait      = time.Minute
	// These keep a message within the 2,000 characters that the strictest chat service takes.
	maxNameLength      = 150
	maxArgumentsLength = 1000

	webhookSent   = "sent"
	webhookFailed = "failed"
)

// A Webhook is told of each new request, in Slack's format.
type Webhook struct {
	// URL is a secret. It is empty if there is no webhook.
	URL string
	// Arguments adds the call's arguments to the message.
	Arguments bool
}

func newWebhookClient() *http.Client {
	return &http.Client{Timeout: webhookTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// announce sends the webhook in the background. The agent has the link, whatever becomes of it.
func (s *Service) announce(a *store.Approval) {
	if s.Webhook.URL == "" {
		return
	}
	r, reference := s.reporter, a.Reference()
	finish := func(err error) {
		outcome := webhookSent
		if err != nil {
			outcome = webhookFailed
			r.log.Warn("a request for approval was not announced; check approval.webhook", "endpoint", s.Endpoint, "approval", reference, "error", err)
		}
		r.webhooks.WithLabelValues(s.Endpoint, outcome).Inc()
	}
	body, _ := json.Marshal(struct { // The text is valid UTF-8, so this cannot fail.
		Text string `json:"text"`
	}{s.message(a)})
	select {
	case r.webhookSlots <- struct{}{}:
		go func() {
			defer func() { <-r.webhookSlots }()
			finish(r.deliver(s.Webhook.URL, body))
		}()
	default:
		finish(fmt.Errorf("%d others are still being sent", maxWebhooksAtOnce))
	}
}

func (r *Reporter) deliver(address string, body []byte) error {
	for try, pause := 1, firstRetryWait; ; try, pause = try+1, 3*pause {
		retry, after, err := r.post(address, body)
		if !retry || try == webhookTries || wait.Sleep(r.lifetime, min(max(pause, after), maxRetryWait)) != nil {
			return err
		}
	}
}

// post makes one try. Its error does not hold the URL.
func (r *Reporter) post(address string, body []byte) (retry bool, after time.Duration, _ error) {
	request, err := http.NewRequestWithContext(r.lifetime, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return false, 0, errors.New("its URL is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := r.client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		// Some services put the secret in the host's name, which a network error quotes.
		return true, 0, errors.New(strings.ReplaceAll(withURL.Err.Error(), request.URL.Hostname(), "HOST"))
	} else if err != nil {
		return true, 0, err
	}
	defer response.Body.Close()
	status := response.StatusCode
	if status/100 == 2 {
		return false, 0, nil
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return status == http.StatusTooManyRequests || status >= 500, time.Duration(seconds) * time.Second, fmt.Errorf("it answered with status %d", status)
}

// message never takes its link from a request, because people type their keys into that page.
func (s *Service) message(a *store.Approval) string {
	var text strings.Builder
	fmt.Fprintf(&text, "`%s` asks for approval to call `%s` on `%s`, until %s.\n",
		inert(CallerName(a.ApprovalSummary), maxNameLength), inert(a.Tool, maxNameLength), inert(s.Endpoint, maxNameLength), formatTime(a.Expires))
	if s.Webhook.Arguments {
		fmt.Fprintf(&text, "```\n%s\n```\n", inert(string(a.Arguments), maxArgumentsLength))
	}
	if s.URL == "" {
		fmt.Fprintf(&text, "Open `%s` on the gateway, or run `mcpgate approvals show %s`.", s.link("", a.ID), a.ID)
	} else {
		text.WriteString(s.link(s.URL, a.ID))
	}
	return text.String()
}

// Between backticks, only a backtick ends the code, but Slack still reads its own
// <...> and &...; there, and some services still find mentions and links.
var inertReplacer = strings.NewReplacer(
	"&", "&amp;", "<", "&lt;", ">", "&gt;", "`", `\u0060`, "@", "＠", "://", `:\/\/`, "](", `]\u0028`,
)

// inert makes untrusted text safe between backticks, and says so if it had to be cut.
func inert(text string, limit int) string {
	whole := inertReplacer.Replace(printable.Escape(text))
	if start := fmt.Sprintf("%.*s", limit, whole); start != whole {
		return start + " … (cut here; the page has the rest)"
	}
	return whole
}
