package fault

// Codes of schedules and runs.
var (
	TriggerInvalid = define("trigger_invalid", Help{
		Meaning: "The trigger cannot be set as it is written.",
		Cause:   "Its cron expression is wrong or never fires, or its time zone, kind or name is not one that the host takes.",
		Fix:     "Correct the argument that `field` names; `0 9 * * mon-fri` is at 9:00 on weekdays.",
		Fields:  "field",
	})
	TriggerNotFound = define("trigger_not_found", Help{
		Meaning: "You have no trigger with that id or name.",
		Cause:   "It was removed, or the name is misspelled.",
		Fix:     "Take the id from `host.trigger.list`.",
	})
	TriggerIntervalTooShort = define("trigger_interval_too_short", Help{
		Meaning: "The schedule fires more often than your plan allows.",
		Cause:   "Two of its times are closer than `schedule_min_interval_s`, perhaps across the end of an hour or a day.",
		Fix:     "Space its times further apart, or change plan.",
		Fields:  "plan, limit, used, next",
	})
	TriggerQuotaExceeded = define("trigger_quota_exceeded", Help{
		Meaning: "You have as many triggers as your plan allows.",
		Cause:   "Paused ones count against `schedules_max` too.",
		Fix:     "Remove one with `host.trigger.remove`, or change plan.",
		Fields:  "plan, limit, used, next",
	})
	RunNotFound = define("run_not_found", Help{
		Meaning: "You have no run with that id.",
		Cause:   "It is older than `calls_retention_days`, or another key started it.",
		Fix:     "Take the id from `host.runs.list`.",
	})
	RunNotCancellable = define("run_not_cancellable", Help{
		Meaning: "The run cannot be cancelled.",
		Cause:   "It has ended, or it is a call that its client is waiting for.",
		Fix:     "See how it ended with `host.runs.get`.",
		Fields:  "status",
	})
	RunInterrupted = define("run_interrupted", Help{
		Meaning: "The run started and did not end, so it may have had effects.",
		Cause:   "Its replica stopped, crashed or lost the database.",
		Fix:     "Check what the tool has done before you run it again; the host never repeats it.",
	})
)
