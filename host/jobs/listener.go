package jobs

import (
	"context"
	"database/sql"
	"sync"

	"github.com/riverqueue/river/riverdriver"

	"mcpgate/host/database"
)

// signalled has River hear of new jobs through the database's signals. Its own way polls SQLite twenty times a second,
// and leaves out a notification that closely follows another, whose job may commit later and then waits for the next poll.
type signalled struct {
	riverdriver.Driver[*sql.Tx]
	db     *database.DB
	queues []string
}

func (signalled) SupportsListener() bool     { return true }
func (signalled) SupportsListenNotify() bool { return false }

func (d signalled) GetListener(*riverdriver.GetListenenerParams) riverdriver.Listener {
	return &listener{signalled: d, added: make(chan string), stop: func() {}}
}

func topic(queue string) string { return "jobs " + queue }

type listener struct {
	signalled
	// added receives the name of a queue that may have a new job.
	added      chan string
	stop       func()
	forwarding sync.WaitGroup
}

func (l *listener) Connect(context.Context) error {
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	for _, queue := range l.queues {
		signals, unsubscribe := l.db.Subscribe(topic(queue))
		l.forwarding.Go(func() {
			defer unsubscribe()
			for ctx.Err() == nil {
				select {
				case <-signals:
				case <-ctx.Done():
				}
				select {
				case l.added <- queue:
				case <-ctx.Done():
				}
			}
		})
	}
	return nil
}

func (l *listener) Close(context.Context) error {
	l.stop()
	l.forwarding.Wait()
	return nil
}

func (l *listener) WaitForNotification(ctx context.Context) (*riverdriver.Notification, error) {
	select {
	case queue := <-l.added:
		return &riverdriver.Notification{Topic: "river_insert", Payload: `{"queue":"` + queue + `"}`}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (*listener) Listen(context.Context, string) error   { return nil }
func (*listener) Unlisten(context.Context, string) error { return nil }
func (*listener) Ping(context.Context) error             { return nil }
func (*listener) Schema() string                         { return "" }
func (*listener) SetAfterConnectExec(string)             {}
