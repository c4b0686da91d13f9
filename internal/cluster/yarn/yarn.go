// Package yarn runs Flink on Hadoop YARN through the ResourceManager's REST API, so this machine needs no Java.
package yarn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"drey/internal/cluster"
	"drey/internal/flink/rest"
	"drey/internal/hadoop"
	"drey/internal/storage"
)

const (
	pollInterval = 100 * time.Millisecond
	// No ResourceManager can accept an application, restart and lose it within freshIDAge.
	freshIDAge = time.Second
)

// Provider implements cluster.Provider.
type Provider struct {
	// Connect returns a client of an instance's REST API. New sets one that has no credentials.
	Connect func(cluster.Instance) *rest.Client
	// Decrypt reverses cluster.Request.Encrypt. New sets one that has no key.
	Decrypt func(ciphertext []byte) (string, error)
	// CacheDigest returns the result of compute, a hash of a part of a file. New sets one that caches nothing.
	CacheDigest func(path, partName string, compute func() (string, error)) (string, error)

	project         string
	conf            *hadoop.Config
	resourceManager resourceManager
	store           storage.Store
	projectDir      string
	reportProgress  func(string)

	applicationCache applicationCache
	uploadMutex      sync.Mutex
	// exitedNodes holds an applicationNode for each node on which a terminated application's containers have exited.
	exitedNodes sync.Map
	// terminatedStatuses holds the cluster.Status of each application whose termination was just confirmed, by id.
	terminatedStatuses sync.Map
	// pendingSince holds, by id, when a running application was first observed to wait for containers.
	pendingSince sync.Map
	// reservedIDs holds a reservedID for each application id that is not submitted yet.
	reservedIDs sync.Map
}

// reservedID holds what Reserve has observed, so that the submit need not wait for it again.
type reservedID struct {
	requestedAt   time.Time
	isStateShared bool
	isSingleHost  bool
	queue         queue
}

var _ cluster.Provider = (*Provider)(nil)

// New returns the provider of a project whose state is in projectDir. It calls progress during long waits.
func New(project string, conf *hadoop.Config, store storage.Store, projectDir string, progress func(string)) *Provider {
	return &Provider{
		Connect:         func(instance cluster.Instance) *rest.Client { return rest.New(instance.URL, nil) },
		Decrypt:         func([]byte) (string, error) { return "", errors.New("there is no project key") },
		CacheDigest:     func(_, _ string, compute func() (string, error)) (string, error) { return compute() },
		project:         project,
		conf:            conf,
		resourceManager: resourceManager{sync.OnceValues(conf.ResourceManager)},
		store:           store,
		projectDir:      conf.Qualify(projectDir),
		reportProgress:  progress,
	}
}

func (p *Provider) newInstance(spec cluster.Spec, id string) cluster.Instance {
	instance := cluster.Instance{Cluster: spec.Name, Type: cluster.YARN, Mode: spec.Mode, Owned: spec.IsOwned(), ID: id}
	if instance.Owned {
		instance.Dir = storage.Join(p.getStagingDirectory(), id)
	}
	return instance
}

// Reserve implements cluster.Provider.
func (p *Provider) Reserve(ctx context.Context, request cluster.Request) (cluster.Instance, error) {
	if err := p.checkHAStorageLocation(request); err != nil {
		p.reportProgress("warning: " + err.Error()) // An error would also block the recovery of a job that is deployed.
	}
	switch {
	case !request.IsOwned():
		return p.attachToSession(ctx, request.Spec)
	case request.Mode == cluster.Session:
		return p.reserveSession(ctx, request)
	}
	return p.reserveApplication(ctx, request)
}

// reserveApplication validates request, uploads missing shared files, and obtains an application id.
func (p *Provider) reserveApplication(ctx context.Context, request cluster.Request) (cluster.Instance, error) {
	var plan launchPlan
	var reservation newApplicationResponse
	var sharedEntries []storage.Entry
	var group errgroup.Group
	reserved := reservedID{requestedAt: time.Now().Round(0)} // Only the wall clock advances while the machine is suspended.
	group.Go(func() (err error) { plan, err = p.planLaunch(ctx, request); return err })
	group.Go(func() (err error) { reservation, err = p.resourceManager.newApplication(ctx); return err })
	group.Go(func() (err error) { sharedEntries, err = p.listIfPresent(ctx, p.getSharedDirectory()); return err })
	group.Go(func() error { reserved.isStateShared = p.isStateShared(ctx); return nil })
	group.Go(func() (err error) {
		if reserved.queue, err = p.findQueue(ctx, getQueueName(request)); errors.As(err, &unusableQueueError{}) {
			p.reportProgress("warning: " + err.Error() + ". The application fails unless a placement rule chooses another queue")
			return nil
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return cluster.Instance{}, err
	}
	if err := plan.checkSizes(reservation.MaxSize, reserved.queue.MaxSize); err != nil {
		return cluster.Instance{}, err
	}
	resources, err := p.ensureSharedFiles(ctx, plan.sharedFiles, sharedEntries)
	if err == nil {
		err = plan.checkDescriptorLength(resources)
	}
	if err != nil {
		return cluster.Instance{}, err
	}
	reserved.isSingleHost = plan.isSingleHost
	p.reservedIDs.Store(reservation.ID, reserved)
	return p.newInstance(request.Spec, reservation.ID), nil
}

// Start implements cluster.Provider. It does nothing for a session, whose JobManager requests TaskManagers from YARN.
func (p *Provider) Start(ctx context.Context, instance cluster.Instance, request cluster.Request) error {
	if instance.Mode == cluster.Session {
		return nil
	}
	return p.submitOnce(ctx, instance, request)
}

var errStateLost = errors.New("the ResourceManager has restarted and no longer knows whether it ran")

// submitOnce is idempotent and safe to race: each caller stages its own files, and YARN accepts only the first submit of an
// id.
func (p *Provider) submitOnce(ctx context.Context, instance cluster.Instance, request cluster.Request) (err error) {
	stored, _ := p.reservedIDs.LoadAndDelete(instance.ID)
	reserved, isIssuedHere := stored.(reservedID)
	if !isIssuedHere || time.Since(reserved.requestedAt).Abs() > freshIDAge {
		if _, err = p.resourceManager.getApplication(ctx, instance.ID); !hadoop.IsNotFound(err) {
			return err
		}
		if err = p.resourceManager.checkRetainsState(ctx, instance.ID); err != nil {
			return err
		}
		reserved = reservedID{isStateShared: p.isStateShared(ctx)}
		if reserved.isSingleHost, err = p.isSingleHost(ctx); err != nil {
			return err
		}
	}
	plan, err := p.planLaunchOnNodes(ctx, request, reserved.isSingleHost)
	if err != nil {
		return err
	}
	if reserved.isStateShared {
		plan.setup.Config[umaskKey] = cmp.Or(plan.setup.Config[umaskKey], allowGroupInUmask(p.conf.Get("fs.permissions.umask-mode")))
	}
	if err := p.writeHARecord(ctx, request, plan, instance.ID); err != nil {
		return err
	}
	submission, err := p.prepareSubmission(ctx, plan, instance, reserved.queue)
	if err != nil {
		return err
	}
	var manifest sync.WaitGroup
	manifest.Go(func() { p.stageManifest(ctx, instance, plan.sharedFiles) })
	err = p.submitWithQueueDefaults(ctx, submission)
	manifest.Wait()
	if err == nil || errors.Is(err, storage.ErrUnreachable) {
		return err
	}
	switch _, getErr := p.resourceManager.getApplication(ctx, instance.ID); {
	case getErr == nil: // A concurrent submit has succeeded.
		return nil
	case hadoop.IsNotFound(getErr):
		return errors.Join(err, p.store.RemoveAll(ctx, instance.Dir))
	}
	return err
}

// Terminate implements cluster.Provider. It also returns at StateLost, which no request can change.
func (p *Provider) Terminate(ctx context.Context, instance cluster.Instance) error {
	if !instance.Owned {
		return nil
	}
	if err := p.resourceManager.killApplication(ctx, instance.ID); err != nil && !hadoop.IsNotFound(err) {
		return err
	}
	if _, err := p.waitForStatus(ctx, instance.ID, isFinal); err != nil {
		return fmt.Errorf("waiting for %s to terminate: %w", instance.ID, err)
	}
	return p.deleteApplicationData(ctx, instance.ID)
}

// deleteApplicationData deletes a terminated application's files. Remaining high availability data cannot restart a job, so
// a failure to delete it is only reported.
func (p *Provider) deleteApplicationData(ctx context.Context, id string) error {
	if err := p.cleanUpHAData(ctx, id); err != nil && ctx.Err() == nil {
		p.reportProgress(err.Error())
	}
	return p.store.RemoveAll(ctx, p.newInstance(cluster.Spec{}, id).Dir)
}

// ListInstances implements cluster.Provider.
func (p *Provider) ListInstances(ctx context.Context, spec cluster.Spec) ([]cluster.DiscoveredInstance, error) {
	if err := p.resourceManager.checkRecovered(ctx); err != nil {
		return nil, err
	}
	apps, err := p.resourceManager.listLiveApplications(ctx, "")
	if err != nil {
		return nil, err
	}
	if !spec.IsOwned() {
		apps = selectSessionCandidates(apps, spec.Application)
	}
	var found []cluster.DiscoveredInstance
	for _, app := range apps {
		tags := parseTags(app.Tags)
		discovered := cluster.DiscoveredInstance{Name: app.Name, JobID: tags.run, InProject: tags.project == p.getProjectMarker()}
		discovered.InSameNamedProject = !discovered.InProject && trimMarkerHash(tags.project) == trimMarkerHash(p.getProjectMarker())
		discovered.HasOtherType = hasOtherType(app) && spec.IsOwned()
		instanceSpec := cluster.Spec{Name: spec.Name, Mode: cluster.Session, Application: app.ID}
		if tags.run != "" {
			instanceSpec.Mode = cluster.Application
		}
		if discovered.InProject && spec.IsOwned() {
			instanceSpec.Name, instanceSpec.Application = tags.cluster, ""
		}
		discovered.Instance = p.newInstance(instanceSpec, app.ID)
		discovered.URL = app.getRESTURL()
		found = append(found, discovered)
	}
	return found, nil
}

// hasOtherType reports whether neither the type nor the tags of app show that it is Flink.
func hasOtherType(app application) bool {
	return parseTags(app.Tags).project == "" && !strings.Contains(strings.ToLower(app.Type), "flink")
}

// selectSessionCandidates returns the applications that have nameOrID, and those of another type only if none is Flink's.
// Another program with the same name must not make a session ambiguous.
func selectSessionCandidates(apps []application, nameOrID string) []application {
	matches := slices.DeleteFunc(apps, func(app application) bool { return app.ID != nameOrID && app.Name != nameOrID })
	if flinkMatches := slices.DeleteFunc(slices.Clone(matches), hasOtherType); len(flinkMatches) > 0 {
		return flinkMatches
	}
	return matches
}
