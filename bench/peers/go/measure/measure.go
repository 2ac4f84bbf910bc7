// Package measure takes the same figures as ../../node/measure.mjs.
package measure

import (
	"encoding/json"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"
)

// Baseline is the state of a process that has loaded its code and done no work.
type Baseline struct {
	cpuMs float64
	heap  uint64
}

func Begin() Baseline {
	heap := liveHeap()
	return Baseline{cpuMs: cpuMs(), heap: heap}
}

func (b Baseline) CPUMs() float64 { return cpuMs() - b.cpuMs }

// Synced prints the figures of a cache that has just synced.
func (b Baseline) Synced(objects int) {
	cpu, peak := b.CPUMs(), statusMB("VmHWM")
	heap := liveHeap()
	// The scavenger would get there by itself in some minutes.
	debug.FreeOSMemory()
	time.Sleep(time.Second)
	Print(map[string]float64{
		"objects": float64(objects), "cpuMs": cpu, "peakRssMb": peak,
		"heapMb": float64(heap-b.heap) / 1e6, "steadyRssMb": statusMB("VmRSS"),
	})
}

func Print(figures map[string]float64) { Must(json.NewEncoder(os.Stdout).Encode(figures)) }

func Must(err error) {
	if err != nil {
		panic(err)
	}
}

func cpuMs() float64 {
	var usage syscall.Rusage
	Must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
}

func liveHeap() uint64 {
	// The second cycle empties the pools that the first one demoted.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func statusMB(field string) float64 {
	status, err := os.ReadFile("/proc/self/status")
	Must(err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	Must(err)
	return kib * 1024 / 1e6
}
