-- psql shop -c 'CREATE TABLE revenue (shop text PRIMARY KEY, order_count bigint, cents bigint)'
-- echo north,250 | kafka-console-producer.sh --bootstrap-server $KAFKA --topic orders
CREATE TABLE orders (shop STRING, cents BIGINT) WITH (
  'connector' = 'kafka', 'topic' = 'orders', 'format' = 'csv',
  'properties.bootstrap.servers' = '${KAFKA}', 'scan.startup.mode' = 'earliest-offset');

CREATE TABLE revenue (shop STRING PRIMARY KEY NOT ENFORCED, order_count BIGINT, cents BIGINT) WITH (
  'connector' = 'jdbc', 'url' = 'jdbc:${DATABASE}', 'table-name' = 'revenue');

INSERT INTO revenue SELECT shop, COUNT(*), SUM(cents) FROM orders GROUP BY shop;
