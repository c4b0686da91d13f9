// Package sim checks drey's six guarantees under faults. It runs the real engine, as several processes at once, against
// simulated storage, clusters and Flink. One thing happens at a time and a seed decides which, so every history replays.
//
//	go test ./test/sim                                  1,500 histories
//	go test ./test/sim -histories 1000000 -timeout 0    a million
//	go test ./test/sim -run Guarantees -seed 42         one, with its trace; -calls shows the reads too
//	go test ./test/sim -all -v                          every history that fails, without traces
//	go test ./test/sim -run Safeguard -mutants -v -timeout 0
//
// The last removes each safeguard in turn, and expects a history to fail without it.
//
// The simulation shares these assumptions with drey:
//   - A run whose cluster is lost or displaced, and that takes no checkpoint for three intervals, has terminated.
//   - A user who passes --assume-dead is right.
//   - The runner reports a job's result if Flink deletes checkpoints that the journal does not record.
//   - A deletion that the storage has answered does not arrive a second time.
//   - No other JobManager takes a YARN cluster's address before the cluster has had a job.
//   - A user passes --fresh and --from only under a name that leads to the job's state.
//   - A wrong restore is noticed only by a command that observes the run before it ends.
package sim
