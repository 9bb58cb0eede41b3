package sandbox

import (
	"fmt"
	"net/http"
	"strings"
)

// Endpoints describes what Handler serves beside Azure's APIs.
const Endpoints = `  GET  /sandbox/vms                           the names of the VMs
  GET  /sandbox/nics                          the names of the network interfaces
  POST /sandbox/scenes/fragment               add half-empty nodes with workloads and a PDB
  POST /sandbox/scenes/new-image              publish a node image
  POST /sandbox/scenes/spot-eviction[?node=N] take a VM back, after 30 s of notice
  POST /sandbox/scenes/stock-out[?zone=Z]     fail every launch in a zone
  POST /sandbox/scenes/restock                end the stock-outs`

// Handler serves the emulated Azure, and Endpoints.
func (c *Cloud) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", c.Azure)
	serve := func(pattern string, answer func(*http.Request) (string, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			text, err := answer(r)
			if err != nil {
				http.Error(w, err.Error(), http.StatusConflict)
				return
			}
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			fmt.Fprintln(w, text)
		})
	}
	serve("GET /sandbox/vms", func(*http.Request) (string, error) {
		var names []string
		for _, vm := range c.Azure.VMs() {
			names = append(names, vm.Name)
		}
		return strings.Join(names, "\n"), nil
	})
	serve("GET /sandbox/nics", func(*http.Request) (string, error) {
		var names []string
		for _, nic := range c.Azure.NICs() {
			names = append(names, nic.Name)
		}
		return strings.Join(names, "\n"), nil
	})
	const scene = "POST /sandbox/scenes/"
	serve(scene+"fragment", func(r *http.Request) (string, error) { return c.Fragment(r.Context()) })
	serve(scene+"new-image", func(r *http.Request) (string, error) { return c.NewImage(r.Context()) })
	serve(scene+"spot-eviction", func(r *http.Request) (string, error) { return c.SpotEviction(r.Context(), r.FormValue("node")) })
	serve(scene+"stock-out", func(r *http.Request) (string, error) { return c.StockOut(r.FormValue("zone")) })
	serve(scene+"restock", func(*http.Request) (string, error) { return c.Restock(), nil })
	// A web page can reach loopback too.
	return http.NewCrossOriginProtection().Handler(mux)
}
