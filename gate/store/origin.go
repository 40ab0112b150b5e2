package store

import (
	"net/url"
	"strconv"
	"time"
)

// An Origin lets an operator find a write in the audit log and in the API's.
// Redis holds it in the clear while the write is in flight or its outcome is
// unknown, so it must have nothing secret in it.
type Origin struct {
	// Actor is the actor's id, or an anonymous caller's address.
	Actor, Tool, RequestID string
	Time                   time.Time
}

// encode writes no space and no comma, which separate the parts of a record.
func (o Origin) encode() string {
	return url.Values{
		"actor": {o.Actor}, "tool": {o.Tool}, "request": {o.RequestID},
		"time": {strconv.FormatInt(o.Time.UnixMilli(), 10)},
	}.Encode()
}

func parseOrigin(text string) (o Origin, ok bool) {
	fields, _ := url.ParseQuery(text)
	ms, err := strconv.ParseInt(fields.Get("time"), 10, 64)
	return Origin{Actor: fields.Get("actor"), Tool: fields.Get("tool"), RequestID: fields.Get("request"), Time: time.UnixMilli(ms)}, err == nil
}
