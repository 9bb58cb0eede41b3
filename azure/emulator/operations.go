package emulator

import (
	"net/http"
	"strconv"
	"time"
)

// The states of resources and of operations.
const (
	creating   = "Creating"
	deleting   = "Deleting"
	inProgress = "InProgress"
	succeeded  = "Succeeded"
	failed     = "Failed"
	canceled   = "Canceled"
)

// operationLife is how long a finished operation can still be polled.
const operationLife = time.Hour

type operationStatus struct {
	Status string `json:"status,omitempty"`
	Error  *Error `json:"error,omitempty"`
}

type operation struct {
	operationStatus
	id string
}

func (e *Emulator) begin() *operation {
	op := &operation{operationStatus{Status: inProgress}, strconv.Itoa(e.serial)}
	e.operations[op.id] = op
	return op
}

// end settles op, unless something else has.
func (e *Emulator) end(op *operation, fault *Error) {
	if op.Status != inProgress {
		return
	}
	op.Status, op.Error = stateAfter(fault), fault
	if fault == &preempted {
		op.Status = canceled
	}
	e.after(operationLife, func() {
		delete(e.operations, op.id)
		delete(e.buckets, "poll/"+op.id)
	})
}

func stateAfter(fault *Error) string {
	if fault != nil {
		return failed
	}
	return succeeded
}

// operate starts an operation that lasts for length. complete gets the injected fault, if
// any, and does the work. One of no length is over on return.
func (e *Emulator) operate(r *request, length time.Duration, complete func(*Error)) *operation {
	op := e.begin()
	e.after(length, func() {
		if op.Status == inProgress {
			complete(r.lateError())
			e.end(op, r.lateError())
		}
	})
	if r.late == nil {
		e.catchUp()
	}
	return op
}

// accepted answers a DELETE.
func accepted(op *operation) (reply, *Error) {
	if op.Status == succeeded {
		return reply{status: http.StatusOK}, nil
	}
	return reply{status: http.StatusAccepted, operation: op}, nil
}

func (e *Emulator) poll(r *request) (reply, *Error) {
	op := e.operations[r.PathValue("operation")]
	if op == nil {
		return reply{}, notFound("operations", r.PathValue("operation"))
	}
	return ok(op.operationStatus)
}
