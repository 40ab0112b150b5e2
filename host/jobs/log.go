package jobs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A quietLog drops River's reports of its normal work, and passes on each other message once a minute.
// Without its database, River complains at every try of every service.
type quietLog struct {
	slog.Handler
	byMessage *sync.Map
}

func (h quietLog) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

func (h quietLog) Handle(ctx context.Context, record slog.Record) (err error) {
	sometimes, _ := h.byMessage.LoadOrStore(record.Message, &rate.Sometimes{Interval: time.Minute})
	sometimes.(*rate.Sometimes).Do(func() { err = h.Handler.Handle(ctx, record) })
	return err
}
