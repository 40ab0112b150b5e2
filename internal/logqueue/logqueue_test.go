package logqueue

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/internal/testkit"
)

// lost returns the metric's value for one kind and cause.
func lost(t *testing.T, o *Output, k kind, why cause) int {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(o.lostLines.WithLabelValues(kindNames[k], string(why)))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	return int(families[0].GetMetric()[0].GetCounter().GetValue())
}

func TestAStalledReaderCostsOnlyCountedLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		o := New(io.Discard, pipe)
		const sent = 1000
		padding := strings.Repeat("x", 10<<10)
		for range sent {
			o.Log.Warn("noise", "padding", padding)
		}
		for i := range sent {
			o.Log.Info("audit", "n", i, "padding", padding)
		}
		began := time.Now()
		o.Flush(time.Second)
		if waited := time.Since(began); waited != time.Second {
			t.Errorf("the flush gave up after %s", waited)
		}

		go func() {
			o.Flush(time.Hour)
			pipe.Close()
		}()
		read, _ := io.ReadAll(reader)
		audits, others := bytes.Count(read, []byte(`"msg":"audit"`)), bytes.Count(read, []byte(`"msg":"noise"`))
		if audits+lost(t, o, audit, queueFull) != sent || others+lost(t, o, other, queueFull) != sent {
			t.Errorf("%d audit lines and %d others were written, and the rest were not all counted", audits, others)
		}
		if len(read) > 9<<20+1000 || audits < 800 {
			t.Errorf("%d bytes waited, with %d audit lines", len(read), audits)
		}
		testkit.Contains(t, string(read), fmt.Sprintf(`"n":%d,`, audits-1), fmt.Sprintf(`"auditLines":%d,"otherLines":%d}`, sent-audits, sent-others))
	})
}

// A disk takes writes until it has no room left.
type disk struct {
	bytes.Buffer
	room int
}

func (d *disk) Write(p []byte) (int, error) {
	n, _ := d.Buffer.Write(p[:min(len(p), d.room)])
	d.room -= n
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func TestAFullDiskLosesCountedLinesAndSpoilsNoOther(t *testing.T) {
	d := &disk{room: len("one\ntw")}
	o := New(&disk{}, d)
	fmt.Fprint(o.Stderr, "one\ntwo\nthree\n")
	fmt.Fprint(o.Stdout, "Ready.\n")
	o.Log.With("a", 1).Info("audit")
	o.Flush(testkit.Timeout)
	if audits, others := lost(t, o, audit, writeFailed), lost(t, o, other, writeFailed); audits != 1 || others != 3 {
		t.Errorf("%d audit lines and %d others were counted, want 1 and 3", audits, others)
	}

	d.room = 1000
	fmt.Fprint(o.Stderr, "four\n")
	o.Flush(testkit.Timeout)
	testkit.Contains(t, d.String(), "one\ntw\nfour\n{", `"auditLines":1,"otherLines":3}`)
}

type writeSizes []int

func (w *writeSizes) Write(p []byte) (int, error) {
	*w = append(*w, len(p))
	return len(p), nil
}

func TestAuditLinesShareWritesThatAPipeTakesWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writes writeSizes
		o := New(io.Discard, &writes)
		for range 100 {
			o.Log.Info("audit", "padding", strings.Repeat("x", 300))
			time.Sleep(time.Millisecond / 20)
		}
		o.Flush(time.Second)
		if len(writes) > 10 || slices.Max(writes) > 4096 {
			t.Errorf("100 lines took writes of %v bytes", writes)
		}
	})
}
