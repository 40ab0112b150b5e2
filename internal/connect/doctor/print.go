package doctor

import (
	"cmp"
	"fmt"
	"io"
)

// Print writes a line for each step, and reports whether none failed.
func (r Report) Print(w io.Writer) (healthy bool) {
	healthy = true
	for _, step := range []struct {
		name string
		Finding
	}{
		{"connection", r.Connection}, {"tls", r.TLS}, {"health", r.Health}, {"2026 era", r.Modern},
		{"2025 era", r.Legacy}, {"key", r.Key}, {"tools", r.Tools}, {"call", r.Call},
	} {
		found := cmp.Or(step.Finding, skip("an earlier step is in the way"))
		fmt.Fprintf(w, "%-4s  %-10s  %s\n", found.Status, step.name, found.Detail)
		if found.Status == Failed {
			healthy = false
			fmt.Fprintf(w, "%16s  %s\n", "fix:", found.Fix)
		}
	}
	return healthy
}
