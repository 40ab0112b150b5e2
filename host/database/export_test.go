package database

import (
	"testing"
	"time"
)

// Shorten lowers the limits of time and of the WAL, for a test that is not parallel.
func Shorten(t *testing.T) (wal int64) {
	oldPatience, oldWAL := patience, walBytes
	t.Cleanup(func() { patience, walBytes = oldPatience, oldWAL })
	patience, walBytes = 300*time.Millisecond, 1<<20
	return walBytes
}

// Batch identifies the SQLite transaction that a change is in.
func (db *DB) Batch() any { return db.engine.(*sqliteEngine).open }

// NeverRecheck leaves waits to their signals, for a test that is not parallel.
func NeverRecheck(t *testing.T) {
	old := recheckInterval
	t.Cleanup(func() { recheckInterval = old })
	recheckInterval = time.Hour
}
