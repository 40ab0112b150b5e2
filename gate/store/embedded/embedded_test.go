package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"mcpgate/internal/testkit"
)

var quiet = slog.New(slog.DiscardHandler)

func load(t *testing.T, path string) *database {
	t.Helper()
	d, err := openDatabase(path, quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.close)
	return d
}

func newJournal(t *testing.T) string { return filepath.Join(t.TempDir(), journalName) }

func (d *database) do(words ...string) string { return string(d.run([]command{words})) }

func (d *database) must(t *testing.T, words ...string) {
	t.Helper()
	if reply := d.do(words...); strings.HasPrefix(reply, "-") {
		t.Fatalf("%q: %s", words, reply)
	}
}

// contents lists every value and every expiry, in a fixed order.
func (d *database) contents() (lines []string) {
	for _, c := range d.snapshot() {
		lines = append(lines, fmt.Sprintf("%q", c))
	}
	slices.Sort(lines)
	return lines
}

func TestFormat1Opens(t *testing.T) {
	d := load(t, testkit.WriteFile(t, t.TempDir(), journalName, testkit.ReadFile(t, "testdata/format1")))
	want := []string{
		`["HSET" "hash" "field" "\xff\x00\n"]`,
		`["PEXPIREAT" "hash" "4102444800000"]`,
		`["RPUSH" "list" "b" "a"]`,
		`["SET" "string" "value"]`,
		`["ZADD" "sorted" "1.5" "member"]`,
	}
	if diff := cmp.Diff(want, d.contents()); diff != "" {
		t.Error(diff)
	}
}

func TestWhateverScriptsWriteIsKept(t *testing.T) {
	scripts := []string{
		`redis.call('SET', 's' .. KEYS[1], redis.call('TIME')[2] .. ARGV[1], 'PX', 3600000)`,
		`redis.call('HSET', 'h' .. KEYS[1], ARGV[1], '\255\0') redis.call('PEXPIRE', 'h' .. KEYS[1], 3600000)`,
		`redis.call('HINCRBY', 'h' .. KEYS[1], 'count', ARGV[1])`,
		`redis.call('HDEL', 'h' .. KEYS[1], ARGV[1])`,
		`redis.call('ZADD', 'z' .. KEYS[1], redis.call('TIME')[1] .. '.25', ARGV[1])`,
		`redis.call('ZPOPMIN', 'z' .. KEYS[1])`,
		`redis.call('LPUSH', 'l' .. KEYS[1], ARGV[1]) redis.call('EXPIRE', 'l' .. KEYS[1], 7200)`,
		`redis.call('RPOP', 'l' .. KEYS[1])`,
		`redis.call('SADD', 'm' .. KEYS[1], ARGV[1]) redis.call('a script that fails keeps its changes')`,
		`redis.pcall('RENAME', 's' .. KEYS[1], 's' .. ARGV[1])`,
		`redis.call('PEXPIREAT', 'l' .. KEYS[1], 1000)`,
		`redis.call('PERSIST', 'h' .. KEYS[1])`,
	}
	path, random := newJournal(t), rand.New(rand.NewPCG(1, 1))
	d := load(t, path)
	for round := range 8 {
		var batch []command
		for range 60 {
			batch = append(batch, command{"EVAL", scripts[random.IntN(len(scripts))], "1", fmt.Sprint(random.IntN(4)), fmt.Sprint(random.IntN(4))})
		}
		d.run(batch)
		if round%3 == 2 {
			d.compactAt = 0
			d.compact()
		}
		before := d.contents()
		d = load(t, path)
		if diff := cmp.Diff(before, d.contents()); diff != "" || len(before) < 10 {
			t.Fatalf("round %d, %d lines: %s", round, len(before), diff)
		}
	}
}

func TestTimePassesWhileItIsClosed(t *testing.T) {
	path := newJournal(t)
	d := load(t, path)
	d.expire(time.Now().Add(-time.Hour))
	d.must(t, "SET", "ended", "x", "EX", "3500")
	d.must(t, "SET", "alive", "x", "EX", "7200")
	d.must(t, "SET", "renewed", "x", "EX", "60")
	d.must(t, "EXPIRE", "renewed", "7200")
	d.must(t, "HSET", "reused", "old", "x")
	d.must(t, "EXPIRE", "reused", "60")
	d.expire(time.Now().Add(-58 * time.Minute))
	d.must(t, "HSET", "reused", "new", "x")

	d = load(t, path)
	if keys := d.redis.Keys(); !slices.Equal(keys, []string{"alive", "renewed", "reused"}) {
		t.Errorf("the keys are %q", keys)
	}
	if ttl := d.redis.TTL("alive"); ttl > time.Hour || ttl < 50*time.Minute {
		t.Errorf("a key with an hour left has %s", ttl)
	}
	if fields, _ := d.redis.HKeys("reused"); !slices.Equal(fields, []string{"new"}) {
		t.Errorf("a key that expired and was made again has the fields %q", fields)
	}
}

func TestATornWriteIsDroppedWhole(t *testing.T) {
	path := newJournal(t)
	d := load(t, path)
	d.must(t, "SET", "kept", "x")
	start := int(d.journal.size)
	d.must(t, "EVAL", `redis.call('SET', 'a', 'x') redis.call('SET', 'b', 'x')`, "0")
	whole := testkit.ReadFile(t, path)

	torn := []string{whole[:start] + "\x00\x00\x00\x00" + whole[start+4:], whole[:start] + strings.Repeat("\x00", 4096)}
	for end := start; end < len(whole); end += 6 {
		torn = append(torn, whole[:end])
	}
	for _, text := range append(torn, whole[:len(whole)-1]) {
		testkit.WriteFile(t, filepath.Dir(path), journalName, text)
		load(t, path).must(t, "SET", "next", "x")
		if keys := load(t, path).redis.Keys(); !slices.Equal(keys, []string{"kept", "next"}) {
			t.Errorf("after %q, the keys are %q", text[start:], keys)
		}
	}
}

func TestADamagedOrNewerFileIsRefusedAndLeftAlone(t *testing.T) {
	good := testkit.ReadFile(t, "testdata/format1")
	flip := func(at int) string { return good[:at] + string(good[at]^1) + good[at+1:] }
	for text, want := range map[string]string{
		"":                     "damaged at line 1",
		"something else\n":     "damaged at line 1",
		flip(len(header) + 20): "damaged at line 2",
		flip(len(good) - 10):   "damaged at line 4",

		header + "\x00" + good[len(header)+1:]:         "damaged at line 2",
		strings.Replace(good, "store 1", "store 2", 1): `format "2", from a newer mcpgate`,
	} {
		path := testkit.WriteFile(t, t.TempDir(), journalName, text)
		if _, err := Open(t.Context(), filepath.Dir(path), quiet); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %s", err, want)
		}
		if testkit.ReadFile(t, path) != text {
			t.Errorf("the file that is %s was changed", want)
		}
	}
}

func TestTheFileStaysBounded(t *testing.T) {
	path := newJournal(t)
	d := load(t, path)
	for range 50 {
		d.must(t, "SET", "key", strings.Repeat("x", 200<<10))
		d.compact()
		if info, _ := os.Stat(path); info.Size() > minCompactionBytes {
			t.Fatalf("200 KB of data take %d bytes", info.Size())
		}
	}
}

func TestMemoryIsReported(t *testing.T) {
	path := newJournal(t)
	d := load(t, path)
	check := func(d *database, kilobytes int) {
		t.Helper()
		var used int
		if _, err := fmt.Sscanf(strings.Fields(d.do("info", "memory"))[3], "used_memory:%d", &used); err != nil || used/1000 != kilobytes {
			t.Errorf("%d bytes are used, want %d KB: %v", used, kilobytes, err)
		}
	}
	d.must(t, "HSET", "results", "a", strings.Repeat("x", 10_000), "b", strings.Repeat("x", 20_000))
	check(d, 30)
	d.must(t, "EVAL", `redis.call('HDEL', 'results', 'a') redis.call('EXPIRE', 'results', 60)`, "0")
	check(d, 20)
	check(load(t, path), 20)
	d.expire(time.Now().Add(time.Hour))
	check(d, 0)
}

func TestWritesDuringACompactionAreKept(t *testing.T) {
	path := newJournal(t)
	d := load(t, path)
	var writers sync.WaitGroup
	writers.Go(func() {
		for range 100 {
			d.do("INCR", "count")
		}
	})
	for range 10 {
		d.compactAt = 0
		d.compact()
	}
	writers.Wait()
	if count, _ := load(t, path).redis.Get("count"); count != "100" {
		t.Errorf("counted %s of 100", count)
	}
}

func TestOneOfSeveralOpenersOwnsTheData(t *testing.T) {
	dir := t.TempDir()
	clients := map[*Server]*redis.Client{}
	for range 3 {
		s, err := Open(t.Context(), dir, quiet)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
		client := redis.NewClient(&redis.Options{Protocol: 2, Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) { return s.Dial(ctx) }})
		t.Cleanup(func() { client.Close() })
		clients[s] = client
	}
	for count := int64(0); len(clients) > 0; {
		for client := range maps.Values(clients) {
			count++
			if got, err := client.Incr(t.Context(), "count").Result(); got != count {
				t.Fatalf("with %d open, counted %d, %v; want %d", len(clients), got, err, count)
			}
		}
		before := len(clients)
		maps.DeleteFunc(clients, func(s *Server, _ *redis.Client) bool {
			owner := s.db != nil
			if owner {
				s.Close()
			}
			return owner
		})
		if len(clients) != before-1 {
			t.Fatalf("there were %d owners", before-len(clients))
		}
	}
}
