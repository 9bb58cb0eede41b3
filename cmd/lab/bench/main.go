//go:build unix

// Command bench plans the same pending pods with joiner and with Karpenter's scheduler, and
// prints the price, CPU time and peak memory of each. Every measurement runs in a process of
// its own, so that memory is that planner's alone.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/joiner-aks/joiner/engine/catalog"
)

const region = "westus2"

// job is one measurement.
type job struct {
	Planner, Scenario, Catalog string
	Pods                       int
	Seed                       uint64
	// Capped keeps every pool to sizes of at most 64 vCPUs.
	Capped bool
}

type result struct {
	Price, LowerBound float64
	Nodes, Waiting    int
	CPU               time.Duration
	PeakBytes         int64
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	var j job
	flag.StringVar(&j.Catalog, "catalog", "", "CSV of sizes and prices (default: the built-in catalogue)")
	flag.Uint64Var(&j.Seed, "seed", 1, "seed of the generated workloads")
	counts := flag.String("pods", "1,10,100,1000,10000", "numbers of pending pods")
	names := flag.String("scenarios", "inflate,services,lopsided,spread,pools,distinct", "scenarios to run")
	peer := flag.Bool("karpenter", true, "run Karpenter too; it needs minutes beyond 10,000 pods")
	child := flag.String("job", "", "used by bench itself: run one measurement, given as JSON")
	flag.Parse()
	if *child != "" {
		if err := json.Unmarshal([]byte(*child), &j); err != nil {
			return err
		}
		return j.measure()
	}
	for text := range strings.SplitSeq(*counts, ",") {
		var err error
		if j.Pods, err = strconv.Atoi(text); err != nil || j.Pods < 1 {
			return fmt.Errorf("-pods: %q is not a positive number", text)
		}
		if err := table(j, strings.Split(*names, ","), *peer); err != nil {
			return err
		}
	}
	return nil
}

func table(j job, names []string, peer bool) error {
	fmt.Printf("\n%d pods\n%-9s %10s %6s %6s %9s %6s", j.Pods, "scenario", "joiner $/h", "bound", "nodes", "CPU ms", "MiB")
	if peer {
		fmt.Printf(" | %13s %9s %6s | %6s %7s %6s", "Karpenter $/h", "CPU ms", "MiB", "saving", "≤64 CPU", "faster")
	}
	fmt.Println()
	logSpeed := 0.0
	for _, j.Scenario = range names {
		ours, err := j.spawn("joiner", false)
		if err != nil {
			return err
		}
		fmt.Printf("%-9s %10.3f %+5.1f%% %6d %9.2f %6d", j.Scenario, ours.Price, 100*(ours.Price/ours.LowerBound-1), ours.Nodes, ours.milliseconds(), ours.PeakBytes>>20)
		if peer {
			var theirs, oursCapped, theirsCapped result
			if theirs, err = j.spawn("karpenter", false); err != nil {
				return err
			}
			if oursCapped, err = j.spawn("joiner", true); err != nil {
				return err
			}
			if theirsCapped, err = j.spawn("karpenter", true); err != nil {
				return err
			}
			speed := theirs.milliseconds() / ours.milliseconds()
			logSpeed += math.Log(speed)
			fmt.Printf(" | %13.3f %9.2f %6d | %5.1f%% %6.1f%% %5.0f×", theirs.Price, theirs.milliseconds(), theirs.PeakBytes>>20,
				ours.saving(theirs), oursCapped.saving(theirsCapped), speed)
		}
		fmt.Println()
	}
	if peer {
		fmt.Printf("geometric mean: %.0f times faster\n", math.Exp(logSpeed/float64(len(names))))
	}
	return nil
}

// saving is in percent. Rounding takes out the noise of summing prices, so that equal plans save 0.
func (r result) saving(peer result) float64 {
	return 100 * (1 - math.Round(r.Price*1e6)/math.Round(peer.Price*1e6))
}

func (r result) milliseconds() float64 { return r.CPU.Seconds() * 1000 }

func (j job) spawn(planner string, capped bool) (r result, err error) {
	j.Planner, j.Capped = planner, capped
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	arg, _ := json.Marshal(j) // plain fields cannot fail
	cmd := exec.Command(self, "-job", string(arg))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &r)
	}
	if err == nil && r.Waiting > 0 {
		err = fmt.Errorf("%d pods got no node, so the prices cannot be compared", r.Waiting)
	}
	if err != nil {
		return r, fmt.Errorf("%s on %s: %w", planner, j.Scenario, err)
	}
	return r, nil
}

// solver plans once, from nothing but its input. The function that it returns reads the result, and is not timed.
type solver func() (func() result, error)

// measure prints the median of up to nine runs, or of those that start within four CPU seconds.
func (j job) measure() error {
	cat, err := j.catalog()
	if err != nil {
		return err
	}
	in, err := generate(j)
	if err != nil {
		return err
	}
	solve := map[string]func(*input, *catalog.Catalog) solver{"joiner": joiner, "karpenter": karpenter}[j.Planner](in, cat)
	var runs []result
	var peak int64
	for spent := time.Duration(0); len(runs) < 9 && spent < 4*time.Second; {
		runtime.GC()
		before, _ := usage()
		read, err := solve()
		if err != nil {
			return err
		}
		after, bytes := usage()
		if runs == nil {
			peak = bytes
		}
		r := read()
		r.CPU, r.PeakBytes = after-before, peak
		runs, spent = append(runs, r), spent+r.CPU
	}
	slices.SortFunc(runs, func(a, b result) int { return int(a.CPU - b.CPU) })
	return json.NewEncoder(os.Stdout).Encode(runs[len(runs)/2])
}

func (j job) catalog() (*catalog.Catalog, error) {
	if j.Catalog == "" {
		return catalog.Builtin(region), nil
	}
	f, err := os.Open(j.Catalog)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return catalog.ReadCSV(f, region)
}

// usage returns the process's CPU time, the garbage collector's included, and its peak resident memory.
func usage() (time.Duration, int64) {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // fails only for a bad argument
	if runtime.GOOS != "darwin" {
		u.Maxrss <<= 10
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), u.Maxrss
}
