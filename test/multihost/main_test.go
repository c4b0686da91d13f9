package multihost

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"drey/test/fixture"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/kdctest"
	"drey/test/netns"
	"drey/test/tier"
	"drey/test/zktest"
)

// network is nil if the tests are skipped.
var network *netns.Network

func TestMain(m *testing.M) {
	flag.Parse()
	isEnabled := tier.IsExtended() && !testing.Short() && os.Geteuid() == 0
	switch {
	case netns.IsIsolated():
		var err error
		if network, err = netns.CreateNetwork(hadooptest.ListHostNames(), getClientCache()); err != nil {
			log.Fatal(err)
		}
	case isEnabled:
		if err := downloadDependencies(context.Background()); err != nil {
			log.Fatal(err)
		}
		if err := netns.RunIsolated(); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
	harness.Main(m)
}

// getClientCache returns the directory with drey's Flink distributions.
func getClientCache() string {
	cache, _ := os.UserCacheDir() // downloadDependencies has reported any error.
	return filepath.Join(cache, "drey")
}

// downloadDependencies fills the caches, since the hosts have no route to a registry.
func downloadDependencies(ctx context.Context) error {
	_, _, hadoopErr := hadooptest.Install(ctx, hadooptest.Options{})
	_, apiErr := harness.InstallFlink(ctx, "1.18")
	_, flinkErr := harness.InstallFlink(ctx, harness.Version())
	_, kerberosErr := kdctest.Install(ctx)
	_, gatewayErr := hadooptest.InstallGateways(ctx)
	_, zooKeeperErr := zktest.Install(ctx)
	modulesErr := fixture.Run(exec.CommandContext(ctx, "go", "list", "-deps", "drey/cmd/drey"))
	return errors.Join(hadoopErr, kerberosErr, apiErr, flinkErr, gatewayErr, zooKeeperErr, modulesErr)
}

func requireNetwork(t *testing.T) {
	t.Helper()
	tier.RequireExtended(t)
	if network == nil {
		t.Skip("needs root to create namespaces")
	}
	t.Cleanup(func() { harness.Check(t, network.Heal()) })
}

func assertEqual[T comparable](t testing.TB, description string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("%s: actual %v, expected %v", description, actual, expected)
	}
}
