package envoy

import (
	"log/slog"

	"github.com/go-json-experiment/json"
)

// logEndedRequest logs a line of Envoy's access log, with the field names of an
// audit line. It returns false for any other line.
func logEndedRequest(line string, log *slog.Logger) bool {
	var entry struct {
		Message   string `json:"msg"`
		RequestID string `json:"requestId"`
		Status    int    `json:"status"`
		Cause     string `json:"cause"`
		Address   string `json:"address"`
	}
	if json.Unmarshal([]byte(line), &entry) != nil || entry.Message == "" {
		return false
	}
	log.Warn(entry.Message, "requestId", entry.RequestID, "status", entry.Status, "cause", entry.Cause, "address", entry.Address)
	return true
}
