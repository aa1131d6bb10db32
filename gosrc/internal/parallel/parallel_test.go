package parallel

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachIndexRunsOnce(t *testing.T) {
	for _, count := range []int{0, 1, 2, 1000} {
		for _, threads := range []int{0, 1, 2, 64} {
			runs := make([]int, count)
			For(count, threads, func(index int) { runs[index]++ })
			if !slices.Equal(runs, slices.Repeat([]int{1}, count)) {
				t.Errorf("%d pieces on %d threads ran %v times", count, threads, runs)
			}
		}
	}
}

func TestPiecesRunTogetherAndAPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if cause := recover(); cause != "lost" {
			t.Errorf("recovered %v", cause)
		}
	}()
	var arrived sync.WaitGroup
	arrived.Add(3)
	For(3, 3, func(int) {
		arrived.Done()
		arrived.Wait()
		panic("lost")
	})
}

func TestHelpersAreCountedUntilTheyEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		go For(3, 3, func(int) { <-release })
		synctest.Wait()
		if count := Helpers(); count < 2 {
			t.Errorf("%d helpers are counted while two work", count)
		}
		close(release)
	})
	// Earlier tests' helpers may still be waking.
	for deadline := time.Now().Add(time.Minute); Helpers() != 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d helpers are counted with no work left", Helpers())
		}
	}
}
