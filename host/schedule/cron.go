package schedule

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zones

	"github.com/adhocore/gronx"

	"mcpgate/host/fault"
	"mcpgate/mcpcore"
)

const (
	day = 24 * time.Hour
	// Within the horizon, each date falls on each day of the week.
	horizon = 29 * 365 * day
)

// The places of the fields among gronx's segments, of which the first is for seconds.
const (
	minutes = 1 + iota
	hours
	daysOfMonth
	months
	daysOfWeek
)

var fields = [...]struct {
	name   string
	values int
}{
	minutes: {"minute (0-59)", 60}, hours: {"hour (0-23)", 24},
	daysOfMonth: {"day of the month (1-31)", 31}, months: {"month (1-12, or jan-dec)", 12}, daysOfWeek: {"day of the week (0-7, or sun-sat)", 7},
}

// A cron is an expression in a time zone. gronx says which dates and times of day it names, in UTC. It
// would lose a time that daylight saving skips, and fire a repeated one twice, so the zone is applied here.
type cron struct {
	// dates are the segments, with any time of day.
	dates []string
	// times are since midnight, in order.
	times []time.Duration
	zone  *time.Location
	// isInterval is set if it has a star for the minute, or fires in every hour. It then follows the clock through a change, as in Vixie cron.
	isInterval bool
}

var (
	longName = regexp.MustCompile(`\b(SUN|MON|TUE|WED|THU|FRI|SAT|JAN|FEB|MAR|APR|JUN|JUL|AUG|SEP|OCT|NOV|DEC)(DAY|SDAY|NESDAY|RSDAY|URDAY|S|RS|UARY|RUARY|CH|IL|E|Y|UST|T|TEMBER|OBER|EMBER)\b`)
	// validItem is stricter than gronx, which reads 1-2-3 as 1-2.
	validItem = regexp.MustCompile(`^(\?|(\*|\d{1,2}(-\d{1,2})?)(/\d{1,2})?|L|\d{1,2}W|[0-7]L|[0-7]#[1-5])$`)
	spelling  = strings.NewReplacer(", ", ",", "SUN-SUN", "0-0", "0-SUN", "0-0", "-SUN", "-7", "@MIDNIGHT", "@DAILY")
)

func errInvalid(field, format string, args ...any) error {
	return fault.TriggerInvalid.Errorf(format, args...).With("field", field)
}

func parseCron(expression, timezone string) (*cron, error) {
	const form = "five fields (minute, hour, day of the month, month, day of the week), such as \"0 9 * * mon-fri\", or @hourly, @daily, @weekly or @monthly"
	zone, err := loadZone(timezone)
	if err != nil {
		return nil, err
	}
	text := spelling.Replace(longName.ReplaceAllString(strings.ToUpper(strings.Join(strings.Fields(expression), " ")), "$1"))
	segments, err := gronx.Segments(text)
	switch count := strings.Count(text, " ") + 1; {
	case strings.Contains(text, "TZ="):
		return nil, errInvalid("schedule", "give the time zone in the argument timezone, and only the five fields in schedule")
	case err != nil || count != 1 && count != 5 || segments[0] != "0":
		return nil, errInvalid("schedule", "schedule must have %s; there is no field for seconds or years", form)
	}
	for field := minutes; field <= daysOfWeek; field++ {
		for item := range strings.SplitSeq(segments[field], ",") {
			if !isValidItem(item, field) {
				return nil, errInvalid("schedule", "%s does not fit the %s; a field is *, a value, a rising range such as 1-5, a step such as */15, or a list of those", mcpcore.Quote(item), fields[field].name)
			}
		}
	}

	c := &cron{dates: append([]string{"*", "*", "*"}, segments[daysOfMonth:]...), zone: zone}
	everyHour, everyMinute := valuesOf(segments, hours, time.Hour), valuesOf(segments, minutes, time.Minute)
	for _, hour := range everyHour {
		for _, minute := range everyMinute {
			c.times = append(c.times, hour+minute)
		}
	}
	c.isInterval = len(everyHour) == 24 || strings.HasPrefix(segments[minutes], "*")
	now := time.Now().UTC()
	if _, fires := c.firstOnClock(now, now.Add(horizon)); !fires {
		return nil, errInvalid("schedule", "the schedule never fires, because none of its months has its day; L is a month's last day")
	}
	return c, nil
}

// isValidItem also refuses a step that is longer than its field, since */90 would fire every 60 minutes.
func isValidItem(item string, field int) bool {
	_, err := new(gronx.SegmentChecker).CheckDue(item, field)
	_, digits, _ := strings.Cut(item, "/")
	step, _ := strconv.Atoi(digits)
	return err == nil && validItem.MatchString(item) && step <= fields[field].values
}

// loadZone refuses the names that mean the server's own zone, and abbreviations: EST is a zone, but one with no daylight saving.
func loadZone(name string) (*time.Location, error) {
	if slices.Contains([]string{"", "UTC", "GMT", "Z"}, strings.ToUpper(name)) {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || !strings.Contains(name, "/") || name[0] < 'A' || name[0] > 'Z' {
		return nil, errInvalid("timezone", "%s is not a time zone; give UTC, or an IANA name with its capitals, such as America/New_York or Asia/Kolkata", mcpcore.Quote(name))
	}
	return zone, nil
}

// valuesOf returns the hours or the minutes that a field names.
func valuesOf(segments []string, field int, unit time.Duration) (values []time.Duration) {
	var checker gronx.SegmentChecker
	for i := range time.Duration(fields[field].values) {
		checker.SetRef(time.Time{}.Add(i * unit))
		if due, _ := checker.CheckDue(segments[field], field); due {
			values = append(values, i*unit)
		}
	}
	return values
}

// namesDate looks at the month first, which is cheap and rules out most days of a rare schedule.
func (c *cron) namesDate(date time.Time) bool {
	matcher := gronx.New()
	matcher.C.SetRef(date)
	due, _ := matcher.C.CheckDue(c.dates[months], months)
	if due {
		due, _ = matcher.SegmentsDue(c.dates)
	}
	return due
}

// firstOnClock returns the first reading that is named in a span of a clock. Readings are written as UTC.
func (c *cron) firstOnClock(from, before time.Time) (_ time.Time, found bool) {
	for date := from.Truncate(day); date.Before(before); date = date.Add(day) {
		if i, _ := slices.BinarySearch(c.times, from.Sub(date)); i < len(c.times) && c.namesDate(date) {
			return date.Add(c.times[i]), date.Add(c.times[i]).Before(before)
		}
	}
	return time.Time{}, false
}

// next returns the first firing after a moment. It looks in one span after another, in each of which the zone's offset stays the same.
func (c *cron) next(after time.Time) time.Time {
	for from := after.Truncate(time.Minute).Add(time.Minute); ; {
		start, end := from.In(c.zone).ZoneBounds()
		if !end.After(from) { // the zone has no more changes, or it is the last day of a leap year
			end = from.Add(day)
		}
		offset := c.offset(from)
		clock := from.UTC().Add(offset)
		// Go on from where the clock was before the change: what it skipped is due at once, and what it repeats has been.
		if reached := start.UTC().Add(c.offset(start.Add(-time.Second))); !c.isInterval && (from.Equal(start) || reached.After(clock)) {
			clock = reached
		}
		if reading, found := c.firstOnClock(clock, end.UTC().Add(offset)); found {
			return later(from, reading.Add(-offset))
		}
		from = end
	}
}

func (c *cron) offset(at time.Time) time.Duration {
	_, seconds := at.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// shortestGap returns the least time on the clock between two firings in the next four years.
func (c *cron) shortestGap() time.Duration {
	gap := horizon
	for i := 1; i < len(c.times); i++ {
		gap = min(gap, c.times[i]-c.times[i-1])
	}
	span, today, last := c.times[len(c.times)-1]-c.times[0], time.Now().UTC().Truncate(day), time.Time{}
	for date := today; date.Before(today.AddDate(4, 0, 2)) && gap > day-span; date = date.Add(day) {
		if c.namesDate(date) {
			gap, last = min(gap, date.Sub(last)-span), date
		}
	}
	return gap
}
