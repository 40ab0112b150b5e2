package database

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"mcpgate/internal/wait"
)

// signalChannel carries topics between replicas.
const signalChannel = "mcpgate_host"

// A postgresListener passes on the signals of all replicas. It connects at the first wait.
type postgresListener struct {
	config *pgx.ConnConfig
	once   sync.Once
	stop   func()
}

func (l *postgresListener) listen(to *signals) {
	l.once.Do(func() {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() {
			for ctx.Err() == nil {
				_ = l.receive(ctx, to) // waits check for themselves meanwhile, and report the database's failure
				_ = wait.Sleep(ctx, time.Second)
			}
		})
		l.stop = func() {
			cancel()
			running.Wait()
		}
	})
}

func (l *postgresListener) receive(ctx context.Context, to *signals) error {
	conn, err := pgx.ConnectConfig(ctx, l.config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "LISTEN "+signalChannel); err != nil {
		return err
	}
	to.wakeAll() // for what was sent before this
	for {
		signal, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		to.wake(signal.Payload)
	}
}

func (l *postgresListener) close() {
	l.once.Do(func() { l.stop = func() {} })
	l.stop()
}
