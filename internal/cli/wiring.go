package cli

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/user"
	"sync"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/cluster/local"
	"drey/internal/cluster/ons3"
	"drey/internal/cluster/remote"
	"drey/internal/cluster/yarn"
	"drey/internal/fetch"
	"drey/internal/hadoop"
	"drey/internal/project"
	"drey/internal/release"
	"drey/internal/spec"
	"drey/internal/storage"
	"drey/internal/storage/file"
	"drey/internal/storage/hdfs"
	"drey/internal/storage/s3"
)

// openProject is a Project with the stores and providers that its job file needs.
type openProject struct {
	*project.Project
	hadoopConf func() (*hadoop.Config, error)
}

func (a *app) loadProject() (openProject, error) {
	jobFile, err := a.loadJobFile()
	if err != nil {
		return openProject{}, err
	}
	p := openProject{hadoopConf: a.newProjectHadoopConfLoader(jobFile)}
	if jobFile.State, err = qualifyPath(p.hadoopConf, jobFile.State); err != nil {
		return openProject{}, err
	}
	p.Project = &project.Project{
		File: jobFile, Store: a.newStoreMux(p.hadoopConf, jobFile.State), Env: a.env, Actor: getActor(), Report: a.progress.report,
		Secrets: a.progress.secrets,
		ClientPool: &cluster.ClientPool{Transport: func(clusterName string) http.RoundTripper {
			return access.NewTransport(func() (access.Settings, error) { return jobFile.Access(clusterName, a.env) })
		}},
	}
	// A variable's value often equals a job's name, and the paths in a message must stay usable.
	for _, job := range jobFile.Jobs() {
		p.Secrets.Add(nil, storage.Join(p.Directory(), job)+"/")
	}
	reportProgress := func(line string) { a.progress.report("", line, false) }
	p.Provider, jobFile.Fetcher = p.newProviderFactory(reportProgress), &fetch.Fetcher{Store: p.Store, Report: reportProgress}
	return p, nil
}

// newStoreMux returns a store that dispatches on the scheme of each path.
func (a *app) newStoreMux(hadoopConf func() (*hadoop.Config, error), stateRoot string) storage.Store {
	return storage.NewMux(func(scheme, authority string) (storage.Store, error) {
		switch {
		case scheme == "":
			return file.New(stateRoot), nil
		case hdfs.SupportsScheme(scheme):
			conf, err := hadoopConf()
			if err != nil {
				return nil, err
			}
			return hdfs.New(conf, scheme, authority, stateRoot)
		case s3.SupportsScheme(scheme):
			service, err := s3.Load(context.Background())
			if err != nil {
				return nil, err
			}
			return service.Bucket(authority, stateRoot), nil
		}
		return nil, fmt.Errorf("the storage scheme %s:// is not supported", scheme)
	})
}

// newProjectHadoopConfLoader loads the configuration on first use, with the credentials in jobFile.
func (a *app) newProjectHadoopConfLoader(jobFile *spec.File) func() (*hadoop.Config, error) {
	return sync.OnceValues(func() (*hadoop.Config, error) {
		login, err := jobFile.Kerberos(a.env)
		if err != nil {
			return nil, err
		}
		return hadoop.LoadWithCredentials(a.env, hadoop.Credentials{
			Kerberos: login, TLS: func() ([]access.TLS, error) { return jobFile.HadoopTLS(a.env) },
		})
	})
}

// qualifyPath adds the default file system to hdfs:///path, so that path equals the one that Flink reports.
func qualifyPath(hadoopConf func() (*hadoop.Config, error), path string) (string, error) {
	if scheme, _, _ := storage.Split(path); !hdfs.SupportsScheme(scheme) {
		return storage.Clean(path), nil
	}
	conf, err := hadoopConf()
	if err != nil {
		return "", err
	}
	return conf.Qualify(path), nil
}

// newProviderFactory creates the provider of each cluster type on first use.
func (p openProject) newProviderFactory(reportProgress func(string)) func(cluster.Type) (cluster.Provider, error) {
	createOnce := func(build func() (cluster.Provider, error)) func() (cluster.Provider, error) {
		return sync.OnceValues(func() (cluster.Provider, error) {
			provider, err := build()
			scheme, _, _ := storage.Split(p.File.State)
			if err != nil || !s3.SupportsScheme(scheme) {
				return provider, err
			}
			service, err := s3.Load(context.Background())
			return ons3.Provider{Provider: provider, Scheme: scheme, Service: service, Progress: reportProgress}, err
		})
	}
	providers := map[cluster.Type]func() (cluster.Provider, error){
		cluster.Remote: func() (cluster.Provider, error) { return remote.Provider{Connect: p.Connect}, nil },
		cluster.Local: createOnce(func() (cluster.Provider, error) {
			provider := local.New(p.File.Project, reportProgress)
			provider.Connect, provider.ProjectDirectory = p.Connect, p.Directory()
			return provider, nil
		}),
		cluster.YARN: createOnce(func() (cluster.Provider, error) {
			conf, err := p.hadoopConf()
			if err != nil {
				return nil, err
			}
			provider := yarn.New(p.File.Project, conf, p.Store, p.Directory(), reportProgress)
			provider.Connect, provider.Decrypt = p.Connect, release.Keyring{Env: p.Env, Project: p.File.Project}.DecryptText
			provider.CacheDigest = release.GetCachedDigest
			return provider, nil
		}),
	}
	return func(kind cluster.Type) (cluster.Provider, error) {
		if providers[kind] == nil {
			return nil, fmt.Errorf("the cluster type %q is not supported by this version of drey", kind)
		}
		return providers[kind]()
	}
}

func getActor() string {
	host, _ := os.Hostname()
	if current, err := user.Current(); err == nil {
		return current.Username + "@" + host
	}
	return host
}
