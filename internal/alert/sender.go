package alert

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"drey/internal/concurrent"
	"drey/internal/redact"
	"drey/internal/storage"
)

const (
	initialRetryDelay = time.Second
	maxRetryDelay     = time.Minute
	// An alert that is older than deliveryTimeout is dropped after its next failed attempt.
	deliveryTimeout = 24 * time.Hour
	queueCapacity   = 10_000
	storeTimeout    = 10 * time.Second
	// closeTimeout expires between two retries, because an interrupted attempt may still arrive and cause a duplicate.
	closeTimeout = 2500 * time.Millisecond
)

// Sender delivers alerts in order to each target, and retries. A target that is down delays no other.
type Sender struct {
	store     storage.Store
	outbox    string
	secrets   *redact.Set
	logger    *slog.Logger
	startedAt time.Time

	// SentCount and FailureCount count deliveries, and attempts that failed.
	SentCount, FailureCount atomic.Int64

	lifetime context.Context
	cancel   context.CancelFunc
	workers  sync.WaitGroup

	mutex  sync.Mutex
	queues map[Target]chan *delivery

	// unclaimed holds the claim directories whose episode was opened while the storage was unreachable.
	unclaimed sync.Map
	// leased holds the directories in the outbox whose alerts are queued here.
	leased sync.Map
}

// delivery is an alert that is queued for its targets.
type delivery struct {
	Alert
	// lease is nil for an alert that is not in the outbox.
	lease        *lease
	raisedAt     time.Time
	pendingCount atomic.Int64
	// isUnfinished is set if a target is left to another process.
	isUnfinished atomic.Bool
}

// NewSender returns a sender that keeps claims in store, and undelivered alerts in its directory outbox.
func NewSender(store storage.Store, outbox string, secrets *redact.Set, logger *slog.Logger) *Sender {
	s := &Sender{store: store, outbox: outbox, secrets: secrets, logger: logger, startedAt: time.Now(), queues: map[Target]chan *delivery{}}
	s.lifetime, s.cancel = context.WithCancel(context.Background())
	return s
}

// Send redacts and logs an alert, and queues it unless another process has claimed it. After a storage error it queues
// the alert, since a duplicate is better than a lost alert.
func (s *Sender) Send(a Alert, targets []Target) {
	a = s.secrets.Value(a)
	s.logAlert(a)
	d := &delivery{Alert: a, raisedAt: time.Now()}
	if len(targets) > 0 && (a.ClaimDirectory == "" || s.claimAlert(d)) {
		s.enqueueDelivery(d, targets)
	}
}

func (s *Sender) logAlert(a Alert) {
	cause, _, _ := strings.Cut(a.Cause, "\n")
	logger := s.logger.With("job", a.Job, "event", a.Kind, "run", a.Run, "cause", cause)
	switch {
	case a.Kind == Healthy: // Nearly every job's first observation raises it.
	case !a.OccurredAt.IsZero() && a.OccurredAt.Before(s.startedAt):
		logger.Info("before this process started: "+a.formatTitle(), "occurredAt", a.OccurredAt)
	default:
		logger.Warn(a.formatTitle())
	}
}

// Resume queues the alerts that a stopped or crashed process did not deliver, the oldest first.
func (s *Sender) Resume(targets []Target) {
	if len(targets) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(s.lifetime, storeTimeout)
	defer cancel()
	entries, _ := s.store.List(ctx, s.outbox) // The next call retries.
	var deliveries []*delivery
	pendingTargets := map[*delivery][]Target{}
	for _, entry := range entries {
		directory := storage.Join(s.outbox, entry.Name)
		if _, isLeased := s.leased.Load(directory); isLeased {
			continue
		}
		if l, files, _ := takeOverLease(ctx, s.store, directory); l != nil {
			d := &delivery{Alert: s.secrets.Value(l.Alert), lease: l, raisedAt: l.RaisedAt}
			d.delayedSince, deliveries = l.RaisedAt, append(deliveries, d)
			pendingTargets[d] = slices.DeleteFunc(slices.Clone(targets), func(t Target) bool { return slices.Contains(files, formatSentName(t)) })
		}
	}
	slices.SortFunc(deliveries, func(a, b *delivery) int { return a.raisedAt.Compare(b.raisedAt) })
	for _, d := range deliveries {
		s.enqueueDelivery(d, pendingTargets[d])
	}
}

func (s *Sender) enqueueDelivery(d *delivery, targets []Target) {
	if d.lease != nil {
		s.leased.Store(d.lease.directory, true)
	}
	// The extra count finishes an alert that has no target left.
	defer s.finishTarget(d)
	d.pendingCount.Store(int64(len(targets)) + 1)
	for _, target := range targets {
		select {
		case s.getQueue(target) <- d:
		default:
			s.logger.Error("dropped an alert, because the target's queue is full", "job", d.Job, "target", target.name, "capacity", queueCapacity)
			s.finishTarget(d)
		}
	}
}

func (s *Sender) claimAlert(d *delivery) bool {
	ctx, cancel := context.WithTimeout(s.lifetime, storeTimeout)
	defer cancel()
	var err error
	d.lease, err = storeAlert(ctx, s.store, s.outbox, d.Alert)
	if d.Kind == Healthy {
		_, wasUnclaimed := s.unclaimed.LoadAndDelete(d.ClaimDirectory)
		return d.lease != nil || wasUnclaimed
	}
	if err != nil && (d.Kind == Unhealthy || d.Kind == Unreachable) {
		s.unclaimed.Store(d.ClaimDirectory, true)
	}
	return d.lease != nil || err != nil
}

func (s *Sender) getQueue(target Target) chan<- *delivery {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.queues[target] == nil {
		queue := make(chan *delivery, queueCapacity)
		s.queues[target] = queue
		s.workers.Go(func() {
			for d := range queue {
				if !s.deliverWithRetries(target, d) {
					d.isUnfinished.Store(true)
				}
				s.finishTarget(d)
			}
		})
	}
	return s.queues[target]
}

// deliverWithRetries reports false if it leaves the target to another process.
func (s *Sender) deliverWithRetries(target Target, d *delivery) bool {
	for delay := initialRetryDelay; s.lifetime.Err() == nil; delay = min(2*delay, maxRetryDelay) {
		if d.lease != nil && !callStore(d.lease.renew) {
			return false
		}
		err := target.sendAlert(s.lifetime, d.Alert)
		if err == nil {
			s.SentCount.Add(1)
			if d.lease != nil {
				sent := storage.Join(d.lease.directory, formatSentName(target))
				_ = callStore(func(ctx context.Context) error { return d.lease.createMarker(ctx, sent) }) // At worst it is sent twice.
			}
			return true
		}
		s.FailureCount.Add(1)
		if time.Since(d.raisedAt) > deliveryTimeout {
			s.logger.Error("dropped an alert that could not be sent for 24 hours", "job", d.Job, "target", target.name, "error", err)
			return true
		}
		s.logger.Warn("cannot send an alert; will retry", "job", d.Job, "target", target.name, "error", err)
		_ = concurrent.Sleep(s.lifetime, delay) // The loop checks the lifetime.
	}
	return false
}

// callStore makes a storage call that Close does not cancel.
func callStore[T any](call func(context.Context) T) T {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	return call(ctx)
}

// finishTarget counts one target as finished. After the last, it deletes the alert from the outbox or releases its lease.
func (s *Sender) finishTarget(d *delivery) {
	if d.pendingCount.Add(-1) > 0 || d.lease == nil {
		return
	}
	// After a failure here, the lease expires and Resume finishes the alert.
	if d.isUnfinished.Load() {
		_ = callStore(d.lease.release)
	} else {
		_ = callStore(func(ctx context.Context) error { return s.store.RemoveAll(ctx, d.lease.directory) })
	}
	s.leased.Delete(d.lease.directory)
}

// Close waits up to closeTimeout for queued alerts. It must follow all calls of Send and Resume.
func (s *Sender) Close() {
	defer s.cancel()
	defer time.AfterFunc(closeTimeout, s.cancel).Stop()
	for _, queue := range s.queues {
		close(queue)
	}
	s.workers.Wait()
}
