package manifest

import (
	"errors"
	"fmt"
	"slices"
)

// Enough to fix a file in one go, and little enough to read.
const (
	maxErrors = 20
	maxNotes  = 40
)

// report gathers what is wrong with the input, and what was assumed about it.
type report struct {
	errs  []error
	notes []string
	// unsaid counts the notes past maxNotes.
	unsaid int
}

func (r *report) fail(errs ...error) {
	for _, err := range errs {
		if err != nil && !r.full() && !slices.ContainsFunc(r.errs, func(e error) bool { return e.Error() == err.Error() }) {
			r.errs = append(r.errs, err)
		}
	}
}

func (r *report) full() bool { return len(r.errs) >= maxErrors }

func (r *report) notef(format string, args ...any) {
	switch note := fmt.Sprintf(format, args...); {
	case slices.Contains(r.notes, note):
	case len(r.notes) < maxNotes:
		r.notes = append(r.notes, note)
	default:
		r.unsaid++
	}
}

func (r *report) note(d *document, format string, args ...any) {
	r.notef("%v", d.errorf(format, args...))
}

func (r *report) result() (notes []string, err error) {
	if r.unsaid > 0 {
		r.notes = append(r.notes, fmt.Sprintf("and %d more notes about the input", r.unsaid))
	}
	if r.full() {
		r.errs = append(r.errs, fmt.Errorf("stopped after %d errors", maxErrors))
	}
	return r.notes, errors.Join(r.errs...)
}
