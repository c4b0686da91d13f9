SET 'execution.runtime-mode' = 'batch';

CREATE TABLE orders (order_date STRING, shop STRING, cents INT) WITH (
  'connector' = 'filesystem', 'format' = 'csv', 'path' = '${DREY_DIR}/orders');
CREATE TABLE revenue (shop STRING, cents INT) WITH (
  'connector' = 'filesystem', 'format' = 'csv', 'path' = '${DREY_DIR}/out/${DREY_SCHEDULED_DATE}/revenue');
CREATE TABLE best_shop WITH ('path' = '${DREY_DIR}/out/${DREY_SCHEDULED_DATE}/best-shop') LIKE revenue;

-- The second job reads what the first wrote. OVERWRITE makes a retry harmless.
INSERT OVERWRITE revenue SELECT shop, SUM(cents) FROM orders WHERE order_date = '${DREY_SCHEDULED_DATE}' GROUP BY shop;
INSERT OVERWRITE best_shop SELECT * FROM revenue ORDER BY cents DESC LIMIT 1;
