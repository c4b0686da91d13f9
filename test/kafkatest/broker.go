// Package kafkatest runs a real Kafka broker on this machine's loopback address, for tests.
// It needs java and, the first time, mvn.
package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"drey/test/fixture"
	"drey/test/lifeline"
	"drey/test/ports"
)

// One process is both broker and controller, so nothing is replicated.
const settings = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=data
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.enable=false
`

// Broker is a running Kafka.
type Broker struct {
	// Address is host:port.
	Address string

	dir      string
	client   *kgo.Client
	watchdog *lifeline.Watchdog
}

// Start returns once the broker responds.
func Start(ctx context.Context) (*Broker, error) {
	jars, err := fetchClasspath(ctx)
	if err != nil {
		return nil, err
	}
	freePorts, err := ports.Allocate(2)
	if err != nil {
		return nil, err
	}
	b := &Broker{Address: ports.Address(freePorts[0])}
	if b.dir, err = os.MkdirTemp("", "kafkatest-"); err != nil {
		return nil, err
	}
	b.client, err = kgo.NewClient(kgo.SeedBrokers(b.Address), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(b.dir))
	}
	if err := b.startProcess(ctx, jars, ports.Address(freePorts[1])); err != nil {
		b.client.Close()
		return nil, errors.Join(err, os.RemoveAll(b.dir))
	}
	return b, nil
}

func (b *Broker) startProcess(ctx context.Context, classpath, controller string) (err error) {
	if err := os.WriteFile(filepath.Join(b.dir, "broker.properties"), fmt.Appendf(nil, settings, b.Address, controller), 0o644); err != nil {
		return err
	}
	newJavaCommand := func(args ...string) *exec.Cmd {
		command := exec.CommandContext(ctx, "java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
			"-Djava.io.tmpdir="+b.dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classpath)
		command.Dir, command.Args = b.dir, append(command.Args, args...)
		return command
	}
	if err := fixture.Run(newJavaCommand("kafka.tools.StorageTool", "format", "--cluster-id", "ZHJleS1rYWZrYS10ZXN0cw", "--config", "broker.properties")); err != nil {
		return err
	}
	b.watchdog, err = lifeline.StartServer(ctx, newJavaCommand("kafka.Kafka", "broker.properties"), func() bool { return b.client.Ping(ctx) == nil })
	return err
}

// Stop kills the broker and deletes its files.
func (b *Broker) Stop() error {
	b.client.Close()
	b.watchdog.Stop()
	return os.RemoveAll(b.dir)
}
