package embedded

import (
	"fmt"
	"strings"
)

const (
	// maxMemory is reported as Redis's maxmemory, so that the store drops results to stay
	// within it. Nothing is refused beyond it.
	maxMemory = 256 << 20
	// entryOverhead is about what Go needs for a map's entry, besides its text.
	entryOverhead = 64
)

// memoryUse estimates the size of the data. It measures again only the keys that have changed.
type memoryUse struct {
	total   int
	sizes   map[string]int
	changed map[string]bool
}

func asksForMemory(c command) bool {
	return len(c) == 2 && strings.EqualFold(c[0], "INFO") && strings.EqualFold(c[1], "memory")
}

func (m *memoryUse) info() string {
	return fmt.Sprintf("# Memory\r\nused_memory:%d\r\nmaxmemory:%d\r\n", m.total, maxMemory)
}

// measure cannot run inside a script, which therefore sees the last measurement.
func (d *database) measure() {
	m := &d.memory
	for key := range m.changed {
		m.total -= m.sizes[key]
		delete(m.sizes, key)
		for _, c := range d.rebuild(key) {
			for _, word := range c[2:] {
				m.sizes[key] += len(word) + entryOverhead
			}
		}
		m.total += m.sizes[key]
	}
	clear(m.changed)
}
