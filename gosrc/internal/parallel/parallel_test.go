package parallel

import (
	"slices"
	"sync"
	"testing"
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
