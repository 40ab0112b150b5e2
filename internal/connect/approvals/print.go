package approvals

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"mcpgate/gate/approval"
	"mcpgate/internal/printable"
)

// PrintList writes a table of requests.
func PrintList(w io.Writer, list approval.List) error {
	table := newTable(w)
	if len(list.Approvals) == 0 {
		printRow(table, "No request is waiting for you.")
	} else {
		printRow(table, "ID", "CALLER", "TOOL", "EXPIRES")
	}
	for _, item := range list.Approvals {
		printRow(table, item.ID, item.Caller, item.Tool, formatTime(item.Expires))
	}
	if list.Unreadable > 0 {
		fmt.Fprintf(table, "\nRequests that open only by their links: %d. To list those too, the gateway needs MCPGATE_RESULT_SECRET.\n", list.Unreadable)
	}
	return table.Flush()
}

// PrintItem writes all of one request.
func PrintItem(w io.Writer, item approval.Item) error {
	table := newTable(w)
	printRow(table, "Caller:", item.Caller)
	for _, name := range slices.Sorted(maps.Keys(item.Actor)) {
		if name != "id" && item.Actor[name] != "" {
			printRow(table, "  "+name+":", item.Actor[name])
		}
	}
	printRow(table, "Tool:", item.Tool)
	printRow(table, "Source:", item.Source)
	printRow(table, "Asked:", formatTime(item.Asked))
	printRow(table, "Expires:", formatTime(item.Expires))
	printRow(table, "State:", string(item.State))
	if d := item.Decision; d != nil {
		printRow(table, "Decided by:", d.By)
		if d.Reason != "" {
			printRow(table, "Reason:", d.Reason)
		}
	}
	printRow(table, "Arguments:")
	for _, line := range approval.Lines(item.Arguments) {
		printRow(table, "  "+line)
	}
	return table.Flush()
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

func printRow(table io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(printable.Escape(cell), "\t", `\t`)
	}
	fmt.Fprintln(table, strings.Join(cells, "\t"))
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
