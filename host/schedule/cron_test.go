package schedule

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"mcpgate/host/fault"
)

func mustParse(t *testing.T, expression, zone string) *cron {
	t.Helper()
	c, err := parseCron(expression, zone)
	if err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	return c
}

func TestFirings(t *testing.T) {
	t.Parallel()
	const york, howe = "America/New_York", "Australia/Lord_Howe"
	for _, test := range []struct{ name, expression, zone, after, want string }{
		{"a skipped time", "30 2 * * *", york, "2027-03-13T00:00:00-05:00", "03-13 02:30-0500, 03-14 03:00-0400, 03-15 02:30-0400"},
		{"skipped times become one", "15,45 2,3 * * *", york, "2027-03-14T01:59:59-05:00", "03-14 03:00-0400, 03-14 03:15-0400, 03-14 03:45-0400"},
		{"a repeated time", "30 1 * * *", york, "2027-11-06T00:00:00-04:00", "11-06 01:30-0400, 11-07 01:30-0400, 11-08 01:30-0500"},
		{"from within the repeat", "30 1,2 * * *", york, "2027-11-07T01:10:00-05:00", "11-07 02:30-0500"},
		{"an interval in spring", "*/30 * * * *", york, "2027-03-14T01:00:00-05:00", "03-14 01:30-0500, 03-14 03:00-0400, 03-14 03:30-0400"},
		{"an interval in autumn", "*/30 * * * *", york, "2027-11-07T01:00:00-04:00", "11-07 01:30-0400, 11-07 01:00-0500, 11-07 01:30-0500, 11-07 02:00-0500"},
		{"hourly in spring", "20 * * * *", york, "2027-03-14T01:00:00-05:00", "03-14 01:20-0500, 03-14 03:20-0400"},
		{"hourly in autumn", "20 0-23 * * *", york, "2027-11-07T01:00:00-04:00", "11-07 01:20-0400, 11-07 01:20-0500, 11-07 02:20-0500"},
		{"half an hour skipped", "15 2 * * *", howe, "2027-10-02T12:00:00+10:30", "10-03 02:30+1100, 10-04 02:15+1100"},
		{"half an hour repeated", "45 1 * * *", howe, "2027-04-03T12:00:00+11:00", "04-04 01:45+1100, 04-05 01:45+1030"},
		{"an interval over half an hour", "*/30 * * * *", howe, "2027-04-04T01:00:00+11:00", "04-04 01:30+1100, 04-04 01:30+1030, 04-04 02:00+1030"},
		{"a skipped midnight", "@daily", "America/Santiago", "2027-09-04T12:00:00-04:00", "09-05 01:00-0300, 09-06 00:00-0300"},
		{"a zone of half an hour", "0 * * * *", "Asia/Kolkata", "2027-01-01T00:00:00Z", "01-01 06:00+0530, 01-01 07:00+0530"},
		{"the end of a leap year", "0 9 * * *", york, "2040-12-30T12:00:00Z", "12-30 09:00-0500, 12-31 09:00-0500, 01-01 09:00-0500"},
		{"a leap day", "0 0 29 2 *", york, "2097-01-01T00:00:00Z", "02-29 00:00-0500"},
		{"either kind of day", "0 0 13 * fri", "", "2027-01-07T00:00:00Z", "01-08 00:00+0000, 01-13 00:00+0000, 01-15 00:00+0000"},
		{"as typed", " 00  9, 17\t* January Saturday-Sunday\n", "utc", "2027-01-01T00:00:00Z", "01-02 09:00+0000, 01-02 17:00+0000, 01-03 09:00+0000"},
		{"only Sundays", "0 0 * * sun-sun", "", "2027-01-01T00:00:00Z", "01-03 00:00+0000, 01-10 00:00+0000"},
		{"Sunday as 7", "0 0 ? * 7", "", "2027-01-01T00:00:00Z", "01-03 00:00+0000"},
		{"the last day", "0 0 L * *", "", "2027-02-01T00:00:00Z", "02-28 00:00+0000, 03-31 00:00+0000"},
		{"the second Monday", "0 0 * * mon#2", "", "2027-01-01T00:00:00Z", "01-11 00:00+0000, 02-08 00:00+0000"},
	} {
		c := mustParse(t, test.expression, test.zone)
		at, _ := time.Parse(time.RFC3339, test.after)
		var got []string
		for range strings.Count(test.want, ",") + 1 {
			at = c.next(at)
			got = append(got, at.In(c.zone).Format("01-02 15:04-0700"))
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%s: got %v, want %s", test.name, got, test.want)
		}
	}
}

func TestThroughAYearADailyTimeFiresOnceADayAndAnIntervalEvenly(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(4, 0))
	for _, zone := range []string{"America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Havana", "America/St_Johns", "Pacific/Chatham", "Africa/Casablanca"} {
		for hour := range 4 {
			c := mustParse(t, fmt.Sprintf("%d %d * * *", random.IntN(60), hour), zone)
			at := time.Date(2027, 12, 31, 12, 0, 0, 0, c.zone)
			for want := 1; want <= 366; want++ {
				if at = c.next(at); at.In(c.zone).YearDay() != want {
					t.Fatalf("%v in %s: firing %d is at %v", c.times, zone, want, at.In(c.zone))
				}
			}
		}
		c := mustParse(t, "*/30 * * * *", zone)
		for at := c.next(time.Date(2028, 1, 1, 0, 0, 0, 0, time.UTC)); at.UTC().Year() == 2028; at = at.Add(30 * time.Minute) {
			if next := c.next(at); next.Sub(at) != 30*time.Minute {
				t.Fatalf("in %s, %v is followed by %v", zone, at, next)
			}
		}
	}
}

func TestTheShortestGap(t *testing.T) {
	t.Parallel()
	for expression, want := range map[string]time.Duration{
		"*/7 * * * *": 4 * time.Minute, "*/7 3 * * *": 7 * time.Minute, "0,30,31 9 1 1 *": time.Minute, "1,59 0,23 * * *": 2 * time.Minute,
		"1,59 0,23 * * mon": 58 * time.Minute, "1,59 0,23 1,31 * *": 2 * time.Minute, "@weekly": 7 * day, "@monthly": 28 * day,
	} {
		if got := mustParse(t, expression, "").shortestGap(); got != want {
			t.Errorf("%s: got %v, want %v", expression, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	for expression, want := range map[string]string{
		"": "five fields", "every day": "five fields", "* * * *": "five fields", "0 0 9 * * *": "seconds", "0 9 * * * 2027": "years", "@everysecond": "five fields", "@reboot": "five fields",
		"60 * * * *": "minute", "*/0 * * * *": "minute", "*/90 * * * *": "minute", "0,x * * * *": "minute", "1-2-3 * * * *": "minute", "L * * * *": "minute", "0 24 * * *": "hour", "0 22-2 * * *": "rising",
		"0 0 0 * *": "day of the month", "0 0 * 13 *": "month (1-12", "0 0 * * 8": "day of the week", "0 0 31 2,4 *": "never fires", "CRON_TZ=UTC 0 9 * * *": "argument timezone",
	} {
		if _, err := parseCron(expression, ""); !fault.Is(err, fault.TriggerInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", expression, err, want)
		}
	}
	for _, zone := range []string{"Local", "localtime", "EST", "+02:00", "europe/berlin", "right/UTC", "../UTC", "Europe/\x00"} {
		if _, err := parseCron("@daily", zone); !fault.Is(err, fault.TriggerInvalid) {
			t.Errorf("%q: got %v", zone, err)
		}
	}
}
