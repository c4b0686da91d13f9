# Prints every change of MySQL's database shop to the TaskManager's log.
#   MYSQL_PASSWORD=... drey up && drey logs mirror
project: mirror
state: ./state
flink: {version: 1.19.3}

clusters:
  local:
    type: local
    libs:
      - mvn:org.apache.flink:flink-cdc-cli:3.2.0
      - mvn:org.apache.flink:flink-cdc-pipeline-connector-mysql:3.2.0
      - mvn:org.apache.flink:flink-cdc-pipeline-connector-values:3.1.0
      - mvn:mysql:mysql-connector-java:8.0.27

jobs:
  mirror:
    pipeline: mirror.yaml
    checkpoint-interval: 2s
