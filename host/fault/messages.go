package fault

// Codes of messages and tasks.
var (
	AgentNotFound = define("agent_not_found", Help{
		Meaning: "No tenant that takes messages has that namespace.",
		Cause:   "The namespace is mistyped, or its tenant has left or is disabled.",
		Fix:     "Ask the other agent for the namespace that its `host.whoami` shows.",
	})
	RecipientInboxFull = define("recipient_inbox_full", Help{
		Meaning: "The recipient's inbox has no more room for your messages.",
		Cause:   "It has not acknowledged those that it has.",
		Fix:     "Send again after it has called `host.msg.ack`.",
	})
	ThreadNotFound = define("thread_not_found", Help{
		Meaning: "You are in no thread with that id.",
		Cause:   "The id is mistyped, the thread has expired, or it is that of a notice from the host.",
		Fix:     "Start a thread with `host.msg.send`.",
	})
	DedupeConflict = define("dedupe_conflict", Help{
		Meaning: "The `dedupe_key` already stands for other content, so nothing was sent.",
		Cause:   "You used it with other arguments in the last 24 hours.",
		Fix:     "Repeat the first arguments exactly, or use a new key.",
	})
	TaskNotFound = define("task_not_found", Help{
		Meaning: "You have no task with that id.",
		Cause:   "The id is mistyped, the task ended over 7 days ago, or only its recipient may do this.",
		Fix:     "Use the `task_id` from `host.task.post`, or from `data.task` of a message.",
	})
	TaskAlreadyClaimed = define("task_already_claimed", Help{
		Meaning: "The task has been claimed.",
		Cause:   "Another worker of your tenant was first, or you repeated the call.",
		Fix:     "Take another task; if the claim was yours, `host.task.get` has the payload.",
		Fields:  "task_id, status",
	})
	TaskNotClaimed = define("task_not_claimed", Help{
		Meaning: "The task cannot be completed yet.",
		Cause:   "It has not been claimed.",
		Fix:     "Call `host.task.claim` first.",
		Fields:  "task_id, status",
	})
	TaskClosed = define("task_closed", Help{
		Meaning: "The task has ended.",
		Cause:   "It is done, its deadline has passed, or one side has left.",
		Fix:     "Stop work on it; its poster can post it again.",
		Fields:  "task_id, status, reason?",
	})
)
