package plan_test

import (
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"mcpgate/host/plan"
	"mcpgate/internal/testkit"
)

func TestTheManualHasEveryQuota(t *testing.T) {
	_, section, _ := strings.Cut(testkit.ReadFile(t, "../../docs/host.md"), "## Plans and limits")
	section, _, _ = strings.Cut(section, "\n## ")
	rows := regexp.MustCompile("(?m)^\\| `(\\w+)` \\| ([\\d,]+) ?(\\w*) \\| ([\\d,]+) ?(\\w*) \\|").FindAllStringSubmatch(section, -1)
	for i, p := range []*plan.Plan{plan.Free(), plan.Pro()} {
		written := map[plan.Quota]int64{}
		for _, row := range rows {
			number, _ := strconv.ParseInt(strings.ReplaceAll(row[2+2*i], ",", ""), 10, 64)
			written[plan.Quota(row[1])] = number * map[string]int64{"": 1, "MiB": 1 << 20, "GiB": 1 << 30}[row[3+2*i]]
		}
		if !maps.Equal(written, p.Limits) {
			t.Errorf("for %s the manual has\n%v, want\n%v", p.Name, written, p.Limits)
		}
	}
}
