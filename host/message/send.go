package message

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/host/plan"
	"mcpgate/mcpcore"
)

type content struct {
	Body      string     `json:"body"`
	Data      api.Object `json:"data,omitzero"`
	DedupeKey string     `json:"dedupe_key,omitzero"`
}

func (c *content) check() error {
	if strings.TrimSpace(c.Body) == "" {
		return fault.ArgsInvalid.Errorf("body must have some text").With("field", "body")
	}
	for name := range mcpcore.Members(c.Data.Value) {
		if strings.EqualFold(string(name), "task") { // some readers ignore case
			return fault.ArgsInvalid.Errorf("data.task marks the steps of a task, so only the host sets it; use another name, or host.task.post").With("field", "data.task")
		}
	}
	return CheckSize("body and data together", c.Body, &c.Data)
}

type sendArgs struct {
	To []string `json:"to" schema:"minItems: 1"`
	content
	Thread string `json:"thread_id,omitzero"`
}

type replyArgs struct {
	Thread string `json:"thread_id"`
	content
}

func (s *Service) reply(ctx context.Context, caller *api.Caller, args replyArgs) (Receipt, error) {
	if args.Thread == "" {
		return Receipt{}, errNoThread()
	}
	return s.send(ctx, caller, sendArgs{Thread: args.Thread, content: args.content})
}

// errUndelivered undoes a send that all its recipients refused, so that it uses neither quota nor its dedupe_key.
var errUndelivered = errors.New("nobody got the message")

// send takes no To for a reply.
func (s *Service) send(ctx context.Context, caller *api.Caller, args sendArgs) (receipt Receipt, _ error) {
	if err := args.check(); err != nil {
		return receipt, err
	}
	args.To = distinct(args.To)
	thread := cmp.Or(args.Thread, NewID("thread"))
	err := s.db.WriteAll(ctx, []string{caller.Tenant, thread}, func(tx database.Session) error {
		duplicate, err := Once(ctx, tx, Key{caller.Tenant, "message", args.DedupeKey}, args, &receipt, func() error {
			to, err := recipients(ctx, tx, caller, args)
			if err != nil {
				return err
			}
			receipt, err = s.Send(ctx, tx, caller, Message{To: to, Thread: thread, Body: args.Body, Data: args.Data.Value})
			if err == nil && len(receipt.DeliveredTo) == 0 {
				return errUndelivered
			}
			return err
		})
		receipt.Duplicate = duplicate
		return err
	})
	if errors.Is(err, errUndelivered) {
		return Receipt{Refused: receipt.Refused}, nil
	}
	return receipt, err
}

// recipients refuses a sender who is not in the thread, or who would make it too large.
func recipients(ctx context.Context, tx database.Session, caller *api.Caller, args sendArgs) ([]string, error) {
	var members []string
	if IsID(args.Thread) {
		if err := tx.Select(ctx, &members, `SELECT tenant FROM thread_members WHERE thread = $1`, args.Thread); err != nil {
			return nil, err
		}
	}
	if args.Thread != "" && !slices.Contains(members, caller.Tenant) {
		return nil, errNoThread()
	}
	others := slices.DeleteFunc(members, func(member string) bool { return member == caller.Tenant })
	if len(args.To) == 0 {
		if len(others) == 0 {
			return nil, fault.AgentNotFound.Errorf("nobody else is in this thread now; name a recipient with host.msg.send")
		}
		return others, nil
	}
	if all := len(distinct(slices.Concat(others, args.To))); all > len(others) && int64(all) > caller.Plan.Limits[plan.RecipientsPerMsgMax] {
		return nil, caller.Plan.Exceeded(fault.QuotaExceeded, plan.RecipientsPerMsgMax, int64(all), "name fewer, counting those who are in the thread already")
	}
	return args.To, nil
}

func errNoThread() error {
	return fault.ThreadNotFound.Errorf("you are in no thread with that id; start one with host.msg.send")
}
