package tool

import (
	"context"
	"testing"
	"time"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/host/fault"
)

func TestAnUnconfirmedEndIsCountedOnce(t *testing.T) {
	t.Parallel()
	db := databasetest.Open(t)
	for _, committed := range []bool{true, false} {
		billed := 0
		s := New(Options{DB: db, ConcurrentCalls: 1, Bill: func(context.Context, database.Session, *api.Caller) error {
			billed++
			return nil
		}})
		e := newEntry(databasetest.NewTenant(t, db), time.Minute)
		e.tool, e.code = &version{name: "fetch", number: 1}, "ok"
		if err := s.begin(t.Context(), e); err != nil {
			t.Fatal(err)
		}
		_ = s.storeEnd(t.Context(), e, func(ctx context.Context, subject string, change func(database.Session) error) error {
			if committed {
				_ = db.Write(ctx, subject, change)
			}
			return fault.Storage.Errorf("no answer").AfterRunning()
		})
		if err := s.storeEnd(t.Context(), e, db.Write); err != nil || billed != 1 {
			t.Errorf("with committed %v, the call was billed %d times (%v)", committed, billed, err)
		}
	}
}
