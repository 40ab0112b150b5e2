package embedded

import (
	"bufio"
	"bytes"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// minCompactionBytes spares a small journal from being rewritten all the time.
const minCompactionBytes = 4 << 20

var (
	// keyless commands change no key themselves. A script's own commands are journaled one by one.
	keyless = []string{"EVAL", "EVALSHA", "SCRIPT", "HELLO", "CLIENT", "COMMAND", "PING", "INFO", "TIME", "MEMORY"}
	// unrepeatable commands could have another effect when the journal is replayed.
	unrepeatable = []string{"MULTI", "SELECT", "SPOP", "XADD", "PFADD"}
)

// A database is miniredis, and a journal of every command that changed it.
// It knows nothing of the scripts that run on it.
type database struct {
	log *slog.Logger

	mu      sync.Mutex
	redis   *miniredis.Miniredis
	journal *journal // nil for a database in memory
	// clock is the time from which miniredis counts each key's time to live. Only expire moves it.
	clock time.Time
	// uncommitted has changed the memory and is not yet in the journal.
	uncommitted []command
	// compactAt is the size at which the journal is next rewritten.
	compactAt int64
	memory    memoryUse
}

// openDatabase loads the journal at path. With no path, the database is in memory only.
func openDatabase(path string, log *slog.Logger) (*database, error) {
	d := &database{log: log, redis: miniredis.NewMiniRedis(), clock: time.Unix(0, 0), compactAt: minCompactionBytes}
	conn, err := d.redis.Dial() // This starts it with no listener.
	if err != nil {
		return nil, err
	}
	conn.Close()
	if path != "" {
		// The replay happens at the epoch, so that no key expires until it is over.
		d.redis.SetTime(d.clock)
		peer := server.NewPeer(bufio.NewWriter(io.Discard))
		d.journal, err = openJournal(path, func(c command) { d.redis.Server().Dispatch(peer, c) })
		if err != nil {
			d.redis.Close()
			return nil, err
		}
		d.redis.SetTime(time.Time{})
	}
	d.memory = memoryUse{sizes: map[string]int{}, changed: map[string]bool{}}
	for _, key := range d.redis.Keys() {
		d.memory.changed[key] = true
	}
	d.redis.Server().SetPreHook(d.observe)
	d.expire(time.Now())
	return d, nil
}

func (d *database) close() {
	d.redis.Close()
	if d.journal != nil {
		d.journal.file.Close()
	}
}

// observe sees each command before it runs, those of scripts too.
func (d *database) observe(peer *server.Peer, name string, args ...string) (handled bool) {
	c := append(command{name}, args...)
	switch {
	case slices.Contains(unrepeatable, name):
		peer.WriteError("ERR the embedded store does not support " + name)
		return true
	case asksForMemory(c):
		peer.WriteBulk(d.memory.info())
		return true
	case expiresInThePast(name, args):
		d.uncommitted = append(d.uncommitted, command{"DEL", args[0]}) // For a replay, no time is past.
	case !d.redis.IsReadOnlyCommand(name) && !slices.Contains(keyless, name):
		d.uncommitted = append(d.uncommitted, c)
	}
	return false
}

func expiresInThePast(name string, args []string) bool {
	if len(args) != 2 || !strings.HasSuffix(name, "EXPIREAT") {
		return false
	}
	at, err := strconv.ParseInt(args[1], 10, 64)
	if name == "EXPIREAT" {
		at *= 1000
	}
	return err == nil && at <= time.Now().UnixMilli()
}

// run returns the replies to a batch of commands, once their changes are on disk.
// While the disk fails every command gets an error, since the memory may be ahead of it.
func (d *database) run(batch []command) []byte {
	var replies bytes.Buffer
	peer := server.NewPeer(bufio.NewWriter(&replies))
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.commit()
	if err == nil {
		for _, c := range batch {
			if asksForMemory(c) {
				d.measure()
			}
			d.redis.Server().Dispatch(peer, c)
		}
		d.noteChangedKeys()
		err = d.commit()
	}
	peer.Flush()
	if err != nil {
		replies.Reset()
		for range batch {
			peer.WriteError("MISCONF the embedded store cannot save: " + err.Error())
		}
		peer.Flush()
	}
	return replies.Bytes()
}

// noteChangedKeys journals when each changed key expires, since a command says only
// how long it has to live. It also marks the key to be measured again.
func (d *database) noteChangedKeys() {
	var keys []string
	for _, c := range d.uncommitted {
		if len(c) > 1 {
			keys = append(keys, c[1])
		}
		if len(c) > 2 && slices.Contains([]string{"RENAME", "RENAMENX"}, c[0]) {
			keys = append(keys, c[2])
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		d.uncommitted = append(d.uncommitted, d.expiry(key)...)
		d.memory.changed[key] = true
	}
}

// expiry returns the command that ends a key on time, or none if the key lives forever.
func (d *database) expiry(key string) []command {
	if ttl := d.redis.TTL(key); ttl > 0 {
		return []command{{"PEXPIREAT", key, strconv.FormatInt(d.clock.Add(ttl).UnixMilli(), 10)}}
	}
	return nil
}

func (d *database) commit() error {
	if d.journal != nil && len(d.uncommitted) > 0 {
		if err := d.journal.commit(d.uncommitted); err != nil {
			return err
		}
	}
	d.uncommitted = nil
	return nil
}

// expire deletes the keys whose time has come. The deletions are journaled, or a
// replay would add a later key of the same name to the old one.
func (d *database) expire(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now = now.Round(0) // The wall clock also counts the time that a laptop sleeps.
	elapsed := now.Sub(d.clock)
	for _, key := range d.redis.Keys() {
		if ttl := d.redis.TTL(key); ttl > 0 && ttl <= elapsed {
			d.uncommitted = append(d.uncommitted, command{"DEL", key})
			d.memory.changed[key] = true
		}
	}
	d.redis.FastForward(elapsed)
	d.clock = now
}

// compact rewrites a journal that has doubled in size. Commands go on while the new one is written.
func (d *database) compact() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.journal == nil || d.journal.size < d.compactAt || d.commit() != nil {
		return
	}
	snapshot, offset := d.snapshot(), d.journal.size
	d.mu.Unlock()
	draft, err := draftJournal(d.journal.path, snapshot)
	d.mu.Lock()
	if err == nil {
		err = d.journal.replaceWith(draft, offset)
	}
	if err != nil {
		d.log.Warn("the embedded store could not compact its file", "error", err)
		d.compactAt = d.journal.size + minCompactionBytes
		return
	}
	d.compactAt = max(2*draft.size, minCompactionBytes)
}

// snapshot returns the commands that rebuild the database as it is.
func (d *database) snapshot() (commands []command) {
	for _, key := range d.redis.Keys() {
		commands = append(commands, d.rebuild(key)...)
	}
	return commands
}

// rebuild returns the commands that make a key what it is, or none if it does not exist.
func (d *database) rebuild(key string) (commands []command) {
	add := func(c ...string) { commands = append(commands, c) }
	switch d.redis.Type(key) { // No read can fail, since the key has this type.
	case "string":
		value, _ := d.redis.Get(key)
		add("SET", key, value)
	case "hash":
		fields, _ := d.redis.HKeys(key)
		for _, field := range fields {
			add("HSET", key, field, d.redis.HGet(key, field))
		}
	case "list":
		items, _ := d.redis.List(key)
		add(append(command{"RPUSH", key}, items...)...)
	case "set":
		members, _ := d.redis.Members(key)
		add(append(command{"SADD", key}, members...)...)
	case "zset":
		scores, _ := d.redis.SortedSet(key)
		for member, score := range scores {
			add("ZADD", key, strconv.FormatFloat(score, 'f', -1, 64), member)
		}
	}
	return append(commands, d.expiry(key)...)
}
