package alert

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"drey/internal/storage"
)

// The outbox has a directory for each alert that a target has not received:
//
//	lease-N      the alert. The process that created the highest N delivers it
//	released-N   the holder of lease N has stopped
//	sent-TARGET  this target has received it
const (
	// leaseTimeout exceeds leaseRenewal and sendTimeout together, so no attempt outlasts its lease.
	leaseTimeout = 30 * time.Second
	leaseRenewal = 10 * time.Second
)

// storedAlert is the content of a lease.
type storedAlert struct {
	Alert    Alert     `json:"alert"`
	Claim    string    `json:"claim"`
	RaisedAt time.Time `json:"raised"`
}

// lease is one process's right to deliver an alert in the outbox.
type lease struct {
	storedAlert
	store     storage.Store
	directory string

	mutex     sync.Mutex
	number    int
	renewedAt time.Time
}

func formatLeaseName(number int) string { return fmt.Sprintf("lease-%06d", number) }

func formatReleaseName(number int) string { return fmt.Sprintf("released-%06d", number) }

func formatSentName(target Target) string { return "sent-" + strings.ReplaceAll(target.name, " ", "-") }

// storeAlert writes an alert to the outbox and then claims it, so that a crash cannot lose a claimed one. It returns
// nil if another process has claimed it.
func storeAlert(ctx context.Context, store storage.Store, outbox string, a Alert) (*lease, error) {
	claim, err := findClaim(ctx, store, a)
	if claim == "" {
		return nil, err
	}
	id := fmt.Sprintf("%.16x", sha256.Sum256([]byte(claim)))
	l := &lease{storedAlert: storedAlert{a, claim, time.Now()}, store: store, directory: storage.Join(outbox, id)}
	if err = l.acquire(ctx); errors.Is(err, fs.ErrExist) {
		return nil, nil
	}
	// The claim decides after any other error too, such as from a process that is removing the directory.
	isClaimed := errors.Is(l.createMarker(ctx, claim), fs.ErrExist)
	switch {
	case isClaimed && err == nil:
		_ = store.RemoveAll(ctx, l.directory) // At worst the alert is sent twice.
		return nil, nil
	case isClaimed:
		return nil, nil
	case err != nil:
		return nil, err
	}
	return l, nil
}

// takeOverLease returns the next lease on an alert whose holder has stopped or crashed, and the names of its files.
func takeOverLease(ctx context.Context, store storage.Store, directory string) (*lease, []string, error) {
	files, err := store.List(ctx, directory)
	if err != nil {
		return nil, nil, err
	}
	l := &lease{store: store, directory: directory}
	var names []string
	for _, file := range files {
		if names = append(names, file.Name); file.Name == formatLeaseName(l.number+1) {
			l.number, l.renewedAt = l.number+1, file.Modified
		}
	}
	if l.number == 0 {
		return nil, nil, nil
	}
	if !slices.Contains(names, formatReleaseName(l.number)) {
		if now, err := storage.ReadClock(ctx, store, directory); err != nil || now.Sub(l.renewedAt) < leaseTimeout {
			return nil, nil, err
		}
	}
	content, err := storage.ReadFile(ctx, store, storage.Join(directory, formatLeaseName(l.number)))
	if err == nil {
		err = json.Unmarshal(content, &l.storedAlert)
	}
	if err == nil {
		err = l.acquire(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	// The new lease is also free once another process has taken the alert over, delivered it and removed the directory.
	if _, err := store.Stat(ctx, storage.Join(directory, formatLeaseName(l.number-1))); errors.Is(err, fs.ErrNotExist) {
		return nil, nil, store.RemoveAll(ctx, directory)
	}
	_ = l.createMarker(ctx, l.Claim) // It exists unless the first holder crashed before creating it.
	return l, names, nil
}

func (l *lease) acquire(ctx context.Context) error {
	content, err := json.Marshal(l.storedAlert)
	if err == nil {
		err = l.store.Create(ctx, storage.Join(l.directory, formatLeaseName(l.number+1)), bytes.NewReader(content))
	}
	if err == nil {
		l.number, l.renewedAt = l.number+1, time.Now()
	}
	return err
}

// renew reports false if another process has taken the alert over. After a storage error it reports true,
// since a duplicate is better than a lost alert.
func (l *lease) renew(ctx context.Context) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.renewedAt) < leaseRenewal {
		return true
	}
	_, err := l.store.Stat(ctx, storage.Join(l.directory, formatLeaseName(l.number)))
	if err == nil {
		err = l.acquire(ctx)
	}
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist)
}

// release lets the next process take the alert over at once.
func (l *lease) release(ctx context.Context) error {
	if !l.renew(ctx) {
		return nil
	}
	return l.createMarker(ctx, storage.Join(l.directory, formatReleaseName(l.number)))
}

func (l *lease) createMarker(ctx context.Context, path string) error {
	return l.store.Create(ctx, path, strings.NewReader(""))
}

// findClaim returns the path of the empty file that marks an alert as raised. It returns "" if that file exists,
// or if a is Healthy and no episode is open.
func findClaim(ctx context.Context, store storage.Store, a Alert) (string, error) {
	claims, err := store.List(ctx, a.ClaimDirectory)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	name := string(a.Kind)
	if a.Kind == Unhealthy || a.Kind == Unreachable || a.Kind == Healthy {
		episode := 1
		for _, claimed := range claims {
			if strings.HasPrefix(claimed.Name, string(Healthy)+"-") {
				episode++
			}
		}
		suffix := fmt.Sprintf("-%d", episode)
		if a.Kind == Healthy && !slices.ContainsFunc(claims, func(e storage.Entry) bool { return strings.HasSuffix(e.Name, suffix) }) {
			return "", nil
		}
		name += suffix
	}
	if slices.ContainsFunc(claims, func(e storage.Entry) bool { return e.Name == name }) {
		return "", nil
	}
	return storage.Join(a.ClaimDirectory, name), nil
}
