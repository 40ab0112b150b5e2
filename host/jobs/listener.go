package jobs

import (
	"context"
	"database/sql"

	"github.com/riverqueue/river/riverdriver"

	"mcpgate/host/database"
)

// signalled has River hear of new jobs through the database's signals. Its own way polls SQLite twenty times a second,
// and leaves out a notification that closely follows another, whose job may commit later and then waits for the next poll.
type signalled struct {
	riverdriver.Driver[*sql.Tx]
	db *database.DB
}

func (signalled) SupportsListener() bool     { return true }
func (signalled) SupportsListenNotify() bool { return false }

func (d signalled) GetListener(*riverdriver.GetListenenerParams) riverdriver.Listener {
	return &listener{db: d.db}
}

func topic(queue string) string { return "jobs " + queue }

type listener struct {
	db                           *database.DB
	short, long, runs, embedding <-chan struct{}
	stops                        []func()
}

func (l *listener) Connect(context.Context) error {
	subscribe := func(queue string) <-chan struct{} {
		signals, stop := l.db.Subscribe(topic(queue))
		l.stops = append(l.stops, stop)
		return signals
	}
	l.short, l.long, l.runs, l.embedding = subscribe(Short), subscribe(Long), subscribe(Runs), subscribe(Embedding)
	return nil
}

func (l *listener) Close(context.Context) error {
	for _, stop := range l.stops {
		stop()
	}
	l.stops = nil
	return nil
}

func (l *listener) WaitForNotification(ctx context.Context) (*riverdriver.Notification, error) {
	var queue string
	select {
	case <-l.short:
		queue = Short
	case <-l.long:
		queue = Long
	case <-l.runs:
		queue = Runs
	case <-l.embedding:
		queue = Embedding
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return &riverdriver.Notification{Topic: "river_insert", Payload: `{"queue":"` + queue + `"}`}, nil
}

func (*listener) Listen(context.Context, string) error   { return nil }
func (*listener) Unlisten(context.Context, string) error { return nil }
func (*listener) Ping(context.Context) error             { return nil }
func (*listener) Schema() string                         { return "" }
func (*listener) SetAfterConnectExec(string)             {}
