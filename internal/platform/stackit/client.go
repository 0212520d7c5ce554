package stackit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

// none is the body of a call that sends or gets nothing.
type none struct{}

// inProject is the address of a path below the project and its region.
func (d *Driver) inProject(path string) string {
	return d.endpoint + "/v2/projects/" + d.project + "/regions/" + d.region + path
}

// labelled narrows a list to one label. The caller checks the result again.
func labelled(key, value string) string { return "?label_selector=" + url.QueryEscape(key+"="+value) }

// call never fails with NotFound. It returns the id under which an accepted write can be watched.
func call[Out, In any](ctx context.Context, d *Driver, method, address string, in In) (out Out, requestID string, _ error) {
	var body []byte
	if _, empty := any(in).(none); !empty {
		body, _ = json.Marshal(in) // all are plain data
	}
	response, content, err := d.exchange(ctx, method, address, body)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		// The call was not carried out, and its token has been dropped.
		response, content, err = d.exchange(ctx, method, address, body)
	}
	if err != nil {
		return out, "", platform.AsError(err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return out, "", d.classify(response, content)
	}
	if _, ignored := any(out).(none); !ignored {
		if err := json.Unmarshal(content, &out); err != nil {
			return out, "", &platform.Error{Kind: platform.Uncertain, Cause: "STACKIT's answer could not be read", Err: err}
		}
	}
	return out, response.Header.Get("X-Request-Id"), nil
}

// exchange returns a response whose body it has read and closed.
func (d *Driver) exchange(ctx context.Context, method, address string, body []byte) (*http.Response, []byte, error) {
	token, err := d.login.token(ctx)
	if err != nil {
		return nil, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Accept": {"application/json"}, "User-Agent": {d.userAgent}}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := d.http.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	d.log.DebugContext(ctx, "called STACKIT", "method", method, "path", request.URL.Path, "status", response.StatusCode, "request", response.Header.Get("X-Request-Id"))
	if response.StatusCode == http.StatusUnauthorized {
		d.login.discard(ctx, token)
	}
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, nil, &platform.Error{Kind: platform.Uncertain, Cause: "no whole answer came from STACKIT", Err: err}
	}
	return response, content, nil
}

func get[Out any](ctx context.Context, d *Driver, path string) (Out, error) {
	return send[Out](ctx, d, http.MethodGet, path, none{})
}

func list[Item any](ctx context.Context, d *Driver, path string) ([]Item, error) {
	all, err := get[struct{ Items []Item }](ctx, d, path)
	return all.Items, err
}

func send[Out, In any](ctx context.Context, d *Driver, method, path string, in In) (Out, error) {
	out, _, err := call[Out](ctx, d, method, d.inProject(path), in)
	return out, err
}

func write[In any](ctx context.Context, d *Driver, method, path string, in In) error {
	_, err := send[none](ctx, d, method, path, in)
	return err
}

// statusError stands in the Err of a failure that the API itself has answered with.
type statusError int

func (s statusError) Error() string { return http.StatusText(int(s)) }

func answered(err error, status int) bool { return errors.Is(err, statusError(status)) }

func (d *Driver) classify(response *http.Response, content []byte) *platform.Error {
	var answer struct{ Msg string }
	_ = json.Unmarshal(content, &answer) // a proxy's answer has only a status
	status, message := response.StatusCode, strings.ToLower(answer.Msg)
	cause := "STACKIT answered " + response.Status
	if answer.Msg != "" {
		cause += ": " + driverkit.Sentence(answer.Msg)
	}
	failure := cmp.Or(driverkit.Passing("STACKIT", response), &platform.Error{})
	failure.Cause = cause
	switch {
	case failure.Kind.Passes():
	case status == http.StatusUnauthorized:
		return d.login.refused(cause)
	case strings.Contains(message, "maximum allowed number of disk devices"):
		failure.Kind, failure.Cause, failure.Advice = platform.Full, "the server is full: it has no slot for another disk", "Detach a disk, or use another server."
	case status == http.StatusRequestEntityTooLarge, strings.Contains(message, "quota exceeded"), strings.Contains(message, "no valid host"):
		failure.Kind, failure.Advice = platform.Full, "Free some room, ask for a higher quota, or choose another zone."
	case status == http.StatusForbidden:
		failure.Kind, failure.Advice = platform.Denied, "Grant the service account a role with that permission on the project."
	case status == http.StatusNotFound && (answer.Msg == "" || strings.Contains(message, "project not found") || strings.Contains(message, "region")):
		return platform.Errorf(platform.Unauthenticated, "the %s is not there: %s", d.scope(), cause).
			Advise("Check `project_id`, `region` and `endpoint` under `stackit`. If the project is gone for good, remove its resources from the state.")
	case status == http.StatusNotFound, status == http.StatusBadRequest && (strings.Contains(message, "status") || strings.Contains(message, "state")):
		failure.Kind = platform.WrongState
	case status == http.StatusConflict:
		// STACKIT does not say what with. Mostly it is a change that has yet to show.
		failure.Kind = platform.Busy
	case status == http.StatusBadRequest:
		failure.Kind, failure.Advice = platform.Invalid, "Correct that, then run again."
	}
	failure.Err = statusError(status)
	return failure
}

// read gets one object. A missing project is a 404 too, told apart only by its
// wording, so the object is gone only if the project answers afterwards.
func read[Out any](ctx context.Context, d *Driver, collection, noun, text string) (out Out, err error) {
	id, isID := parseID(text)
	if !isID {
		return out, platform.Errorf(platform.NotFound, "%q is not the id of a %s", text, noun).Advise("Give its UUID.")
	}
	if out, err = get[Out](ctx, d, collection+"/"+id); !answered(err, http.StatusNotFound) {
		return out, err
	}
	if _, err := list[none](ctx, d, collection+labelled(driverkit.KeyToken, "none")); err != nil {
		return out, err
	}
	return out, gone(noun, id)
}

func gone(noun, id string) error {
	return platform.Errorf(platform.NotFound, "the project has no %s with the id %s", noun, id).Advise("Check the id.")
}

// changes is a merge patch of labels or metadata, in which null removes a key.
type changes map[string]*string

func changesTo(have, want driverkit.Tags) changes {
	patch := changes{}
	for key := range have {
		if _, kept := want[key]; !kept {
			patch[key] = nil
		}
	}
	for key, value := range want {
		if old, present := have[key]; !present || old != value {
			patch[key] = &value
		}
	}
	return patch
}
