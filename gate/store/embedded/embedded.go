// Package embedded is a Redis inside this process, which keeps its data in a folder.
//
// Several processes may open one folder, as when a restart overlaps a drain. The
// one that holds the folder's lock owns the data, and serves the others on a socket
// in the folder. When it ends, the next process to connect takes its place.
package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"mcpgate/internal/wait"
)

const (
	lockName    = "lock"
	journalName = "journal"
	socketName  = "socket"

	// openTimeout is how long another process may take to load the journal.
	openTimeout = 30 * time.Second
	// maxSocketPath is the shortest limit of any supported system.
	maxSocketPath = 103
)

// A Server is this process's access to an embedded Redis.
type Server struct {
	dir  string
	log  *slog.Logger
	lock *flock.Flock

	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	db *database // nil while another process owns the data
}

// Open opens the store in the folder dir, which must exist and be private.
// With no dir, the store is in memory only.
func Open(ctx context.Context, dir string, log *slog.Logger) (*Server, error) {
	s := &Server{dir: dir, log: log, lock: flock.New(filepath.Join(dir, lockName))}
	s.life, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	conn, err := s.Dial(ctx)
	if err != nil {
		s.Close()
		return nil, err
	}
	conn.Close()
	return s, nil
}

// Close hands the data over to the next process that wants it.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	s.running.Wait()
	if s.db != nil {
		s.db.close()
		s.db = nil
	}
	_ = s.lock.Unlock() // The lock also ends with the process.
}

// Dial connects to the process that owns the data, which may be this one, or become it.
func (s *Server) Dial(ctx context.Context) (net.Conn, error) {
	for {
		conn, err := s.dialSelf()
		if conn != nil || err != nil {
			return conn, err
		}
		conn, err = withSocketPath(s.dir, func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) })
		if err == nil {
			return conn, nil
		}
		if wait.Sleep(ctx, 10*time.Millisecond) != nil { // The owner is starting or stopping.
			return nil, fmt.Errorf("another process holds %s and does not answer; stop it: %w", s.lock.Path(), err)
		}
	}
}

// dialSelf returns neither a connection nor an error if another process owns the data.
func (s *Server) dialSelf() (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, net.ErrClosed
	}
	if s.db == nil {
		if err := s.tryToOwn(); s.db == nil {
			return nil, err
		}
	}
	client, conn := net.Pipe()
	s.running.Go(func() { s.db.serve(s.life, conn) })
	return client, nil
}

// tryToOwn sets s.db, unless another process holds the lock.
func (s *Server) tryToOwn() (err error) {
	if s.dir == "" {
		s.db, err = openDatabase("", s.log)
	} else {
		if locked, err := s.lock.TryLock(); !locked {
			return err
		}
		s.db, err = openDatabase(filepath.Join(s.dir, journalName), s.log)
	}
	if err != nil {
		_ = s.lock.Unlock()
		return err
	}
	s.running.Go(s.maintain)
	if s.dir != "" {
		s.listen()
	}
	return nil
}

func (s *Server) maintain() {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-s.life.Done():
			return
		case <-tick:
			s.db.expire(time.Now())
			s.db.compact()
		}
	}
}

// listen serves other processes. This one works without it, so a failure is only logged.
func (s *Server) listen() {
	os.Remove(filepath.Join(s.dir, socketName)) // The last owner's.
	listener, err := withSocketPath(s.dir, func(path string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: path})
	})
	if err != nil {
		s.log.Warn("no other process can use the embedded store until this one stops", "error", err)
		return
	}
	listener.SetUnlinkOnClose(false)
	context.AfterFunc(s.life, func() { listener.Close() })
	s.running.Go(func() {
		for s.life.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				s.running.Go(func() { s.db.serve(s.life, conn) })
			} else {
				time.Sleep(10 * time.Millisecond) // It may be out of file descriptors.
			}
		}
	})
}

// withSocketPath calls use with the path of dir's socket. If that is too long for
// a socket, the path goes through a temporary link.
func withSocketPath[T any](dir string, use func(path string) (T, error)) (zero T, _ error) {
	if path := filepath.Join(dir, socketName); len(path) <= maxSocketPath {
		return use(path)
	}
	short, err := os.MkdirTemp("", "mcpgate")
	if err != nil {
		return zero, err
	}
	defer os.RemoveAll(short)
	if dir, err = filepath.Abs(dir); err != nil {
		return zero, err
	}
	if err := os.Symlink(dir, filepath.Join(short, "d")); err != nil {
		return zero, err
	}
	return use(filepath.Join(short, "d", socketName))
}
