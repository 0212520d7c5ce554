package vcenter

import (
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25/types"
)

func (s *Sim) handler(serve func(*request) reply) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var out reply
		switch {
		case s.world != nil && strings.HasPrefix(r.URL.Path, rest.Path+"/"):
			if out = serve(readRESTRequest(r)); out.fault != nil {
				out.status, out.header, out.body = restError(out.fault)
			}
		case r.Method != http.MethodPost || soapNamespaces[r.URL.Path] == "":
			s.backend.ServeHTTP(w, r)
			return
		default:
			if req, err := readRequest(r); err != nil {
				out = faultReply(failf(&types.InvalidRequest{}, "%v", err))
			} else {
				out = serve(req)
			}
		}
		if out.lost {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", "text/xml; charset=utf-8")
		maps.Copy(w.Header(), out.header)
		w.WriteHeader(out.status)
		_, _ = w.Write(out.body)
	})
}

func (s *Sim) serveAdmin(r *request) reply {
	r.admin = true
	return s.backend.answer(r)
}

func (s *Sim) serveClient(r *request) reply {
	call, entry := s.log.add(Call{
		Method: r.Name, Target: s.backend.target(r), Write: isWrite(r.Name), RequestBytes: len(r.raw),
	})
	effects := s.rules.effectsFor(call)
	pause(s.closed, s.latency/2)

	var refuse func(*request) reply
	for _, effect := range effects {
		if effect.before != nil {
			effect.before()
		}
		if refuse == nil {
			refuse = effect.refuse
		}
		if effect.taskFault != nil {
			r.taskFault = effect.taskFault
		}
		if effect.hold != nil {
			r.holds = append(r.holds, effect.hold)
		}
	}
	var out reply
	if refuse != nil {
		out = refuse(r)
	} else {
		out = s.backend.answer(r)
	}
	for _, effect := range effects {
		if effect.after != nil {
			effect.after()
		}
		out.lost = out.lost || effect.loseReply
	}
	if !out.lost {
		s.log.answered(entry, len(out.body))
	}
	pause(s.closed, s.latency/2)
	return out
}

// pause reports whether the whole time passed before closed was closed.
func pause(closed <-chan struct{}, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-closed:
		return false
	}
}
