# Counts generated numbers by a hash of each, into ./out.
#   python3.12 -m venv .venv && . .venv/bin/activate && pip install apache-flink==2.2.1
#   drey up
project: buckets
state: ./state
flink: {version: 2.2.1}

jobs:
  count:
    python: count.py
    modules: [buckets.py]
    requirements: requirements.txt
    args: ["${DREY_DIR}/out"]
    checkpoint-interval: 2s
