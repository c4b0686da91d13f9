-- Adds to each sensor measure the unit and the owner of its object.

CREATE TABLE sensed (id BIGINT, object_id INT, taken TIMESTAMP(0), reading DOUBLE) WITH (
  'connector' = 'kafka', 'format' = 'csv', 'properties.bootstrap.servers' = '${brokers}',
  'topic' = 'measures',
  'scan.startup.mode' = 'earliest-offset'
);

CREATE TABLE objects (object_id INT, name STRING, unit STRING, owner STRING) WITH (
  'connector' = 'kafka', 'format' = 'csv', 'properties.bootstrap.servers' = '${brokers}',
  'topic' = 'objects',
  'scan.startup.mode' = 'earliest-offset'
);

CREATE TABLE augmented (id BIGINT, object_id INT, taken TIMESTAMP(0), reading DOUBLE, unit STRING, owner STRING) WITH (
  'connector' = 'kafka', 'format' = 'csv', 'properties.bootstrap.servers' = '${brokers}',
  'topic' = 'augmented',
  'sink.delivery-guarantee' = 'exactly-once',
  -- The prefix stays the same from run to run, so that each run commits or aborts the previous run's transactions.
  'sink.transactional-id-prefix' = 'bbdata-augmenter',
  -- A job that is down for longer may lose its last checkpoint's output. The brokers' transaction.max.timeout.ms caps it.
  'properties.transaction.timeout.ms' = '900000'
);

INSERT INTO augmented
SELECT m.id, m.object_id, m.taken, m.reading, o.unit, o.owner
FROM sensed m JOIN objects o ON m.object_id = o.object_id;
