package abi

import (
	"runtime"
	"sync/atomic"

	"ndheap/gosrc/internal/parallel"
)

const (
	spareProcessors    = 6
	mostProcessors     = 256
	callsBetweenChecks = 32
)

// A thread that has called Go keeps one of the scheduler's processors for up to
// 10 ms afterwards, and a thread that finds none free waits that long, holding the
// GIL. So GOMAXPROCS follows the number of callers, each of which is a goroutine.
// Helpers do not count: they pile up when cores are short, and more threads would not help.
var processors struct {
	cpus    int
	current atomic.Int64
	calls   atomic.Uint32
}

func countCall() {
	if processors.calls.Add(1)%callsBetweenChecks == 0 {
		growProcessors()
	}
}

func growProcessors() {
	callers := runtime.NumGoroutine() - parallel.Helpers()
	needed := min(processors.cpus+callers, max(mostProcessors, processors.cpus))
	if int64(needed) > processors.current.Load() {
		processors.current.Store(int64(needed + spareProcessors))
		runtime.GOMAXPROCS(needed + spareProcessors)
	}
}
