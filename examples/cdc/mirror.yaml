# The user needs SELECT, SHOW DATABASES, REPLICATION SLAVE and REPLICATION CLIENT.
source:
  type: mysql
  hostname: ${MYSQL_HOST:-127.0.0.1}
  port: ${MYSQL_PORT:-3306}
  username: flink
  password: ${MYSQL_PASSWORD}
  jdbc.properties.allowPublicKeyRetrieval: true   # MySQL 8 needs it without TLS
  tables: shop.\.*
  server-id: 5400-5431
  server-time-zone: UTC

sink:
  type: values

pipeline:
  name: mirror
