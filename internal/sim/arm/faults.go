package arm

import (
	"net/http"
	"time"

	"github.com/berth/terraform-provider-berth/internal/sim/simkit"
)

type (
	// Call is one request. Its Method is one of those in routes.go, such as "PATCH virtualMachines",
	// "POST virtualMachines start", "GET disks list", "GET operations" or "POST token". Its Target is
	// the resource's name; for a poll, that of the operation's resource.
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
func FailCall(status int, code, message string) Effect { return simkit.FailCall(status, code, message) }

// Denied answers 403 AuthorizationFailed, naming the action and the scope of the call.
func Denied() Effect { return simkit.Refuse(http.StatusForbidden, 0) }

// LoseReply executes the call and then drops the connection.
func LoseReply() Effect { return simkit.LoseReply() }

// FailOperation makes the call's operation fail. A VM keeps the model that the call asked for, with
// none of it carried out, and a VM or disk is left in the provisioning state Failed.
func FailOperation(code, message string) Effect { return simkit.FailOperation(code, message) }

// HoldOperation keeps the operations of matching calls running until release is called.
func HoldOperation() (effect Effect, release func()) { return simkit.HoldOperation() }

// Before runs hook before the call executes, outside all locks.
func Before(hook func()) Effect { return simkit.Before(hook) }

// After runs hook between the call's execution and its reply, outside all locks. An operation that
// takes no time has ended by then.
func After(hook func()) Effect { return simkit.After(hook) }
