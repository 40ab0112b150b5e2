//go:build unix

package jobs

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/riverqueue/river"

	"mcpgate/host/database"
	"mcpgate/host/database/databasetest"
)

// BenchmarkStart measures the time from a job's commit to its start, beside writers that never pause.
func BenchmarkStart(b *testing.B) {
	for _, writers := range []int{0, 32} {
		b.Run(fmt.Sprintf("writers=%d", writers), func(b *testing.B) {
			db, started := databasetest.Open(b), make(chan struct{}, 1)
			queue := startQueue(b, db, b.Output(), func(context.Context, *river.Job[greeting]) error {
				started <- struct{}{}
				return nil
			})
			ctx, stop := context.WithCancel(b.Context())
			var writing sync.WaitGroup
			defer writing.Wait()
			defer stop()
			var writes atomic.Int64
			for i := range writers {
				counter := database.Counter{Subject: fmt.Sprint(i), Name: "writes", Window: time.Hour}
				writing.Go(func() {
					for ctx.Err() == nil {
						_ = db.Write(ctx, counter.Subject, func(tx database.Session) error {
							_, err := counter.Add(ctx, tx, time.Now(), 1)
							return err
						})
						writes.Add(1)
					}
				})
			}
			var waits []time.Duration
			for b.Loop() {
				if err := add(b, db, queue, "", nil); err != nil {
					b.Fatal(err)
				}
				added := time.Now()
				<-started
				waits = append(waits, time.Since(added))
			}
			slices.Sort(waits)
			b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "p50-ms")
			b.ReportMetric(waits[len(waits)-1].Seconds()*1000, "max-ms")
			b.ReportMetric(float64(writes.Load())/b.Elapsed().Seconds(), "writes/s")
		})
	}
}

// BenchmarkIdle measures the share of a core that a queue with no jobs uses. Give it a -benchtime of 20s or more.
func BenchmarkIdle(b *testing.B) {
	startQueue(b, databasetest.Open(b), b.Output(), nil)
	time.Sleep(2 * time.Second)
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*float64(used()-before)/float64(b.Elapsed()), "%core")
}
