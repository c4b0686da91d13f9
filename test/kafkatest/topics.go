package kafkatest

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// CreateTopics creates topics with the given number of partitions.
func (b *Broker) CreateTopics(ctx context.Context, partitions int32, topics ...string) error {
	created, err := kadm.NewClient(b.client).CreateTopics(ctx, partitions, 1, nil, topics...)
	return errors.Join(err, created.Error())
}

// Produce writes each value once, to the partitions in turn.
func (b *Broker) Produce(ctx context.Context, topic string, values ...string) error {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
	return b.client.ProduceSync(ctx, records...).FirstErr()
}

// GetEndOffsets returns the end offset of each partition.
func (b *Broker) GetEndOffsets(ctx context.Context, topic string) (map[int]int64, error) {
	listed, err := kadm.NewClient(b.client).ListEndOffsets(ctx, topic)
	endOffsets := map[int]int64{}
	listed.Each(func(end kadm.ListedOffset) { endOffsets[int(end.Partition)] = end.Offset })
	return endOffsets, errors.Join(err, listed.Error())
}

// Reader consumes the committed records of a topic from its first offset.
type Reader struct {
	client *kgo.Client
	// NextOffsets is the position in each partition. It is below the end offset while a transaction is open.
	NextOffsets map[int]int64
}

// NewReader returns a reader, which the caller closes.
func (b *Broker) NewReader(topic string) (*Reader, error) {
	// A transaction marker has an offset, so the reader reaches the end offset only if it receives control records.
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Address), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))
	return &Reader{client, map[int]int64{}}, err
}

// Poll returns the values that have arrived since the last call. It does not wait.
func (r *Reader) Poll() ([]string, error) {
	var values []string
	fetches := r.client.PollFetches(nil) //nolint:staticcheck // No context is how the client is told not to wait.
	for record := range fetches.RecordsAll() {
		r.NextOffsets[int(record.Partition)] = record.Offset + 1
		if !record.Attrs.IsControl() {
			values = append(values, string(record.Value))
		}
	}
	return values, fetches.Err()
}

// Close closes the reader's client.
func (r *Reader) Close() { r.client.Close() }
