// Package multihost tests drey on a YARN cluster of several hosts, with network partitions. It needs root:
//
//	DREY_TEST_EXTENDED=1 go test -v -timeout 0 ./test/multihost
package multihost
