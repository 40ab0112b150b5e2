package database_test

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
	"mcpgate/internal/testkit"
)

// An outage is what a relay does with each message to the server.
type outage int32

const (
	none outage = iota
	stopped
	hung
	lostAtCommit
)

// openThroughRelay returns a database whose connections suffer the outage that is set.
func openThroughRelay(t *testing.T) (_ *database.DB, name string, set func(outage)) {
	if databasetest.Postgres() == "" {
		t.Skip("make postgres runs this")
	}
	location, err := url.Parse(databasetest.Location(t))
	must(t, err)
	const socket = ".s.PGSQL.5432"
	server, folder := filepath.Join(location.Query().Get("host"), socket), testkit.ShortTempDir(t)
	listener, err := net.Listen("unix", filepath.Join(folder, socket))
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var current atomic.Int32
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client, server, &current)
		}
	}()
	location.RawQuery = "port=5432&host=" + folder
	return databasetest.OpenAt(t, location.String()), strings.TrimPrefix(location.Path, "/"), func(o outage) { current.Store(int32(o)) }
}

func relay(client net.Conn, socket string, current *atomic.Int32) {
	defer client.Close()
	server, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := client.Read(buffer)
		now := outage(current.Load())
		if err != nil || now == stopped {
			return
		}
		if now == lostAtCommit && bytes.Contains(buffer[:n], []byte("commit\x00")) {
			_ = client.Close()
		}
		if now != hung {
			_, _ = server.Write(buffer[:n])
		}
	}
}

func TestAPostgresOutageIsSurvived(t *testing.T) {
	db, _, set := openThroughRelay(t)
	database.Shorten(t)
	for id, o := range map[string]outage{"stopped": stopped, "hung": hung} {
		set(o)
		for range 2 { // on an open connection, and on a new one
			wantStorage(t, add(t.Context(), db, id), false)
			wantStorage(t, db.Select(t.Context(), new([]string), `SELECT id FROM tenants`), false)
		}
		set(none)
		testkit.Eventually(t, "a write succeeds", func() bool { return add(t.Context(), db, id) == nil })
	}
	wantIDs(t, db, "hung", "stopped")
}

func TestACommitWithNoAnswerMayHaveRun(t *testing.T) {
	db, _, set := openThroughRelay(t)
	set(lostAtCommit)
	wantStorage(t, add(t.Context(), db, "a"), true)
	testkit.Eventually(t, "the row is there", func() bool { return len(ids(t, db)) == 1 })
}

func TestAReadOnlyPostgresIsSurvived(t *testing.T) {
	db, name, _ := openThroughRelay(t)
	databasetest.Administer(t, "ALTER DATABASE "+name+" SET default_transaction_read_only = on")
	databasetest.Administer(t, "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '"+name+"'")
	for range 4 {
		wantStorage(t, add(t.Context(), db, "during"), false)
	}
	wantIDs(t, db)
	databasetest.Administer(t, "ALTER DATABASE "+name+" RESET default_transaction_read_only")
	testkit.Eventually(t, "a write succeeds", func() bool { return add(t.Context(), db, "later") == nil })
}
