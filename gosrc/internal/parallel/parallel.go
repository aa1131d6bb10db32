// Package parallel spreads numbered pieces of work over goroutines.
// Any goroutine may call it.
package parallel

import (
	"sync"
	"sync/atomic"
)

var helpers atomic.Int64

// Helpers counts the goroutines that For has started and that have yet to end.
func Helpers() int { return int(helpers.Load()) }

func startHelper(work func()) {
	helpers.Add(1)
	go func() {
		defer helpers.Add(-1)
		work()
	}()
}

// For calls work once for each index below count, on up to threads goroutines,
// the caller's among them. It waits for the pieces and not for the helpers,
// so a helper that wakes late costs nothing. A panic in work reaches the caller.
func For(count, threads int, work func(index int)) {
	if min(count, threads) <= 1 {
		for index := range count {
			work(index)
		}
		return
	}
	var (
		next    atomic.Int64
		pending sync.WaitGroup
		failure atomic.Pointer[any]
	)
	run := func(index int) {
		defer pending.Done()
		defer func() {
			if cause := recover(); cause != nil {
				failure.CompareAndSwap(nil, new(cause))
			}
		}()
		work(index)
	}
	drain := func() {
		for index := next.Add(1) - 1; index < int64(count); index = next.Add(1) - 1 {
			run(int(index))
		}
	}
	pending.Add(count)
	for range min(count, threads) - 1 {
		startHelper(drain)
	}
	startHelper(func() {}) // idle cores sleep before they steal the newest goroutine, so that is a decoy
	drain()
	pending.Wait()
	if cause := failure.Load(); cause != nil {
		panic(*cause)
	}
}
