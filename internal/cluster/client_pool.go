package cluster

import (
	"maps"
	"net/http"
	"sync"

	"drey/internal/flink/rest"
)

// ClientPool holds the REST clients that providers and commands share. It is safe for concurrent use.
type ClientPool struct {
	// Transport returns the transport to a cluster's REST API.
	Transport func(clusterName string) http.RoundTripper

	mutex     sync.Mutex
	endpoints map[string]*Endpoint
	// A cluster's applications share a transport, and so its limit on idle connections.
	transports map[string]http.RoundTripper
}

// Endpoint is the client of one REST address, which all jobs share.
type Endpoint struct {
	*rest.Client
	// SubmitSlots limits the runs that wait at their gates, since each blocks one of the JobManager's REST threads.
	SubmitSlots chan struct{}
}

// Flink has four REST threads by default. The sessions that drey starts have more.
const (
	externalSessionSubmitLimit = 2
	ownedSessionSubmitLimit    = 8
)

// Connect returns the client of the REST API at instance.URL.
func (p *ClientPool) Connect(instance Instance) *rest.Client {
	return p.GetEndpoint(instance).Client
}

// GetEndpoint returns the endpoint at instance.URL, and creates it at first use.
func (p *ClientPool) GetEndpoint(instance Instance) *Endpoint {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.endpoints == nil {
		p.endpoints, p.transports = map[string]*Endpoint{}, map[string]http.RoundTripper{}
	}
	if p.transports[instance.Cluster] == nil {
		p.transports[instance.Cluster] = p.Transport(instance.Cluster)
	}
	if p.endpoints[instance.URL] == nil {
		submits := externalSessionSubmitLimit
		if instance.Owned {
			submits = ownedSessionSubmitLimit
		}
		p.endpoints[instance.URL] = &Endpoint{Client: rest.New(instance.URL, p.transports[instance.Cluster]), SubmitSlots: make(chan struct{}, submits)}
	}
	return p.endpoints[instance.URL]
}

// EvictClients removes the idle clients whose URL is not in inUse.
func (p *ClientPool) EvictClients(inUse map[string]bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	maps.DeleteFunc(p.endpoints, func(url string, session *Endpoint) bool { return !inUse[url] && len(session.SubmitSlots) == 0 })
}
