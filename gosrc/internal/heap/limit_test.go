package heap

import (
	"testing"
)

func TestTheWholeLimitFitsWhateverIsCached(t *testing.T) {
	f := newFixture(t, gib)
	f.Configure(func(s *Settings) { s.LimitBytes = 64 * mib })
	for size := uintptr(1); size < 32*mib; size *= 3 {
		address, err := f.hookAllocate(size, false)
		f.must(err)
		f.must(f.hookFree(address))
	}
	whole := f.untouched(64 * mib)
	_, err := f.hookAllocate(1, false)
	expect(t, "one more byte", err, ErrLimit)
	expect(t, "cached pages beside a full heap", f.pages.cachedBytes, 0)
	f.release(whole)
}

func TestRefusalsAreRecordedAndLoseNothing(t *testing.T) {
	f := newFixture(t, gib)
	f.Configure(func(s *Settings) { s.LimitBytes = 8 * mib })
	kept := f.written(5 * mib)
	_, err := f.Allocate(3*mib+1, false)
	expect(t, "allocating", err, ErrLimit)
	_, err = f.Resize(kept, 8*mib+1)
	expect(t, "resizing", err, ErrLimit)
	stats := f.Stats()
	expect(t, "figures", [3]uintptr{stats.Refusals, stats.LastRefusedBytes, stats.LiveBytes}, [3]uintptr{2, 8*mib + 1, 5 * mib})

	kept = f.resized(kept, 8*mib)
	f.Configure(func(s *Settings) { s.LimitBytes = 0 })
	kept = f.resized(kept, 100)
	expect(t, "contents kept", holds(kept, 100, 1), true)
	f.release(kept)
}

func TestAPercentLimitCountsEveryonesMemory(t *testing.T) {
	f := newFixture(t, gib)
	f.gauge.total.Store(10 * gib)
	f.gauge.used.Store(7 * gib)
	f.Configure(func(s *Settings) { s.LimitPercent = 80 })
	_, err := f.Allocate(gib+mib, false)
	expect(t, "past the share", err, ErrLimit)
	f.gauge.used.Store(6 * gib)
	f.release(f.untouched(gib + mib))
}

func TestAPercentLimitCountsBlocksNotYetWritten(t *testing.T) {
	f := newFixture(t, gib)
	f.gauge.total.Store(gib)
	f.Configure(func(s *Settings) { s.LimitPercent = 50 })
	first := f.untouched(300 * mib)
	_, err := f.Allocate(300*mib, false)
	expect(t, "the second block", err, ErrLimit)
	f.release(first)
}

func TestTheCacheGoesBeforeTheHeapFillsAPool(t *testing.T) {
	f := newFixture(t, gib)
	f.gauge.total.Store(gib)
	f.gauge.used.Store(800 * mib)
	fragment, fence := f.untouched(20*mib), f.untouched(2*mib)
	f.release(fragment)
	zeros, err := f.Allocate(200*mib, true)
	f.must(err)
	expect(t, "cached", f.Stats().CachedBytes, 0)
	f.release(zeros, fence)
}
