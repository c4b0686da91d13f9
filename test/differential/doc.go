// Package differential upgrades generated SQL jobs halfway through their input, and compares each result with that of a
// job that started with empty state. It has only tests.
package differential
