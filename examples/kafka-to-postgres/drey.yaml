# Sums a Kafka topic's orders into a PostgreSQL table. revenue.sql says how to create and fill them.
#   KAFKA=localhost:9092 DATABASE='postgresql://localhost/shop?user=flink&password=...' drey up
project: shop
state: ./state
flink: {version: 2.2.1}

jobs:
  revenue:
    sql: revenue.sql
    checkpoint-interval: 5s
    libs:
      - mvn:org.apache.flink:flink-sql-connector-kafka:5.0.0-2.2
      - mvn:org.apache.flink:flink-connector-jdbc-postgres:4.1.0-2.2
      - mvn:org.postgresql:postgresql:42.7.15
