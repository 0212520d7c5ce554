package iaas

import (
	"time"

	"github.com/berth/terraform-provider-berth/internal/sim/simkit"
)

type (
	// Call is one request. Its Method is one of Methods, such as "PATCH volumes", "POST servers stop"
	// or "GET servers list". Its Target is the name of the volume, or else the server, or else the
	// NIC, that it is about; for "GET requests", the Target of the call that is polled.
	Call = simkit.Call
	// Effect is what a rule does to a call.
	Effect = simkit.Effect
	// Rule applies an effect to calls.
	Rule = simkit.Rule[Call, Effect]
)

// Calls returns the calls so far, refused ones included.
func (s *Sim) Calls() []Call { return s.front.Calls() }

// ResetCalls empties the call log.
func (s *Sim) ResetCalls() { s.front.ResetCalls() }

// Inject adds a rule, which stands until it is used up or removed.
func (s *Sim) Inject(rule Rule) (remove func()) { return s.front.Inject(rule) }

// Method matches calls by their Method.
func Method(names ...string) func(Call) bool { return simkit.Method(names...) }

// Refuse answers with an HTTP status, and Retry-After if positive, without executing the call.
func Refuse(status int, retryAfter time.Duration) Effect { return simkit.Refuse(status, retryAfter) }

// FailCall answers with the given error without executing the call.
func FailCall(status int, message string) Effect { return simkit.FailCall(status, "", message) }

// LoseReply executes the call and then drops the connection.
func LoseReply() Effect { return simkit.LoseReply() }

// FailOperation makes the call's request end as FAILED, with the message as its details. A server
// is left in ERROR with that errorMessage, and a volume in the error status that fits the call. A
// failed attach or detach leaves everything as it was.
func FailOperation(message string) Effect { return simkit.FailOperation("", message) }

// HoldOperation keeps matching calls in their transitional status until release is called.
func HoldOperation() (effect Effect, release func()) { return simkit.HoldOperation() }

// Before runs hook before the call executes, outside all locks.
func Before(hook func()) Effect { return simkit.Before(hook) }

// After runs hook between the call's execution and its reply, outside all locks. A transition that
// takes no time has ended by then.
func After(hook func()) Effect { return simkit.After(hook) }
