package emulator

import (
	"net/http"
	"time"

	"golang.org/x/time/rate"
)

// bucket is one of the token buckets that Azure documents.
type bucket struct {
	name            string
	size, perMinute int
}

func bucketsOf(r *request) []bucket {
	var list []bucket
	switch r.Call.Method {
	case http.MethodGet:
		list = append(list, bucket{"reads", 250, 25 * 60})
	case http.MethodDelete:
		list = append(list, bucket{"deletes", 200, 10 * 60})
	default:
		list = append(list, bucket{"writes", 200, 10 * 60})
	}
	perVM := func(kind string) []bucket {
		return append(list, bucket{kind, 1500, 500}, bucket{kind + "/" + r.Name, 12, 4})
	}
	switch r.Op {
	case CreateVM:
		return perVM("create")
	case UpdateVM, CreateExtension, UpdateExtension:
		return perVM("update")
	case DeleteVM:
		return perVM("delete")
	case GetVM:
		return append(list, bucket{"get/" + r.Name, 36, 12})
	case ListVMs:
		return append(list, bucket{"list", 900, 300})
	case Poll:
		return append(list, bucket{"poll/" + r.PathValue("operation"), 45, 15})
	case CreateNIC, UpdateNIC, DeleteNIC:
		return append(list, bucket{"network", 1000, 200})
	}
	return list
}

// throttle takes a token from each bucket that r draws on, or from none.
func (e *Emulator) throttle(r *request) *Error {
	now, buckets := time.Now(), bucketsOf(r)
	for _, b := range buckets {
		if e.buckets[b.name] == nil {
			e.buckets[b.name] = rate.NewLimiter(rate.Limit(b.perMinute)/60, b.size)
		}
		if short := 1 - e.buckets[b.name].TokensAt(now); short > 0 {
			fault := Throttled
			fault.RetryAfter = max(time.Second, time.Duration(short*float64(time.Minute))/time.Duration(b.perMinute))
			return &fault
		}
	}
	for _, b := range buckets {
		e.buckets[b.name].AllowN(now, 1)
	}
	return nil
}
