# Sums one day's orders into ./out, and then ranks the shops.
#   drey run daily --arg DREY_SCHEDULED_DATE=2027-01-02    once
#   drey up && drey serve                                  every evening
project: reports
state: ./state

jobs:
  daily:
    sql: daily.sql
    schedule: "55 23 * * *"
    time-zone: Europe/Zurich
