package yarn

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"drey/internal/cluster"
	"drey/internal/hadoop"
	"drey/internal/storage"
)

// claimTimeout is how long a claim whose application YARN does not know counts as a submit in progress, which any process
// may complete. An older claim may name a session that YARN has forgotten, whose id must not be reused.
// The storage's clock alone measures it.
const claimTimeout = 5 * time.Minute

// sessionClaim names the application of one instance of a session. Claims are numbered and each is created once, so
// concurrent processes agree on one application.
type sessionClaim struct {
	Format      int    `json:"format"`
	Application string `json:"applicationId"`
	// Directory is the project directory in which the claim was made. The first release did not store it.
	Directory string `json:"directory,omitempty"`
	// Predecessor is the session that Application replaces. It stays in use if Application cannot start or terminates.
	Predecessor string `json:"predecessorId,omitempty"`

	number    int
	createdAt time.Time
}

// getClaimDirectory returns the directory of the claims for a request's settings. Those may be secrets, so their hash stays
// in the state directory and out of YARN's tags, which everyone can read.
func (p *Provider) getClaimDirectory(r cluster.Request) string {
	settings := []any{r.Queue, r.NodeLabel, r.Tags, r.Runtime.Version, r.Config, r.Env, r.LogFiles}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%s", settings, r.IdentifyLibraries()))
	return storage.Join(p.projectDir, "_sessions", r.Name, fmt.Sprintf("%x", sum[:8]))
}

// resolveClaim returns claim if its application is live, else a claim of its live predecessor, else the zero claim.
func (p *Provider) resolveClaim(ctx context.Context, claim sessionClaim, request cluster.Request) (sessionClaim, error) {
	if claim.number == 0 {
		return sessionClaim{}, nil
	}
	switch isLive, err := p.resumeClaim(ctx, claim, p.newInstance(request.Spec, claim.Application), request); {
	case errors.Is(err, errCopiedClaim):
		return sessionClaim{}, nil
	case isLive || err != nil:
		return claim, err
	}
	if err := p.deleteApplicationData(ctx, claim.Application); err != nil || !p.hasLivePredecessor(ctx, claim) {
		return sessionClaim{}, err
	}
	return sessionClaim{Application: claim.Predecessor}, nil
}

var errCopiedClaim = errors.New("the claim names a session of another state directory")

// isCopiedClaim also returns true if the check fails, which at worst starts a second session.
func (p *Provider) isCopiedClaim(ctx context.Context, claim sessionClaim, app application) bool {
	if claim.Directory == "" {
		marker := parseTags(app.Tags).project
		return marker != "" && marker != p.getProjectMarker()
	}
	if claim.Directory == p.projectDir {
		return false
	}
	isAlias, _ := storage.IsSameDirectory(ctx, p.store, claim.Directory, p.projectDir)
	return !isAlias
}

// resumeClaim completes a claim's submit if necessary, and reports whether its application is live.
func (p *Provider) resumeClaim(ctx context.Context, claim sessionClaim, instance cluster.Instance, request cluster.Request) (bool, error) {
	app, err := p.resourceManager.getApplication(ctx, instance.ID)
	if (err == nil || hadoop.IsNotFound(err)) && p.isCopiedClaim(ctx, claim, app) {
		return false, errCopiedClaim
	}
	if !hadoop.IsNotFound(err) {
		return !app.isTerminated(), err
	}
	now, err := storage.ReadModificationTime(ctx, p.store, p.getClaimDirectory(request))
	if err != nil || now.Sub(claim.createdAt) > claimTimeout {
		return false, err
	}
	if err = p.submitOnce(ctx, instance, request); errors.Is(err, errStateLost) {
		return false, nil
	}
	return true, err
}

func (c sessionClaim) getFileName() string { return fmt.Sprintf("%08d.json", c.number) }

// readLastClaim reads the newest claim among entries, the listing of dir. It returns the zero claim if there is none.
func (p *Provider) readLastClaim(ctx context.Context, dir string, entries []storage.Entry) (sessionClaim, error) {
	var last sessionClaim
	for _, entry := range entries {
		next := sessionClaim{createdAt: entry.Modified}
		if _, err := fmt.Sscanf(entry.Name, "%d.json", &next.number); err == nil && next.getFileName() == entry.Name {
			last = next
		}
	}
	if last.number == 0 {
		return last, nil
	}
	path := storage.Join(dir, last.getFileName())
	text, err := storage.ReadFile(ctx, p.store, path)
	if err != nil {
		return sessionClaim{}, err
	}
	if json.Unmarshal(text, &last) != nil || !applicationIDPattern().MatchString(last.Application) {
		return sessionClaim{}, fmt.Errorf("the session claim %s is corrupt: terminate the session with `drey down`, then delete the file", path)
	}
	return last, nil
}

func (p *Provider) writeClaim(ctx context.Context, dir string, claim sessionClaim) error {
	text, err := json.Marshal(claim)
	if err != nil {
		return err
	}
	return p.store.Create(ctx, storage.Join(dir, claim.getFileName()), bytes.NewReader(text))
}
