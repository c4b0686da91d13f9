package flink

import "testing"

func TestHighAvailabilityIsReadFromEveryKeyName(t *testing.T) {
	for _, testCase := range []struct {
		config   Config
		expected HighAvailability
	}{
		{Config{"high-availability.storageDir": "/ha"}, HighAvailability{}},
		{Config{"high-availability.type": "NONE", "high-availability": "zookeeper"}, HighAvailability{}},
		{Config{"recovery.mode": "standalone"}, HighAvailability{}},
		{Config{"high-availability": "ZooKeeper", "high-availability.zookeeper.storageDir": "/ha", "high-availability.zookeeper.quorum": "a:1"},
			HighAvailability{"ZooKeeper", "/ha", "a:1", "/flink"}},
		{Config{"recovery.mode": "zookeeper", "recovery.zookeeper.storageDir": "/ha", "recovery.zookeeper.quorum": "a:1", "recovery.zookeeper.path.root": "x/y/"},
			HighAvailability{"zookeeper", "/ha", "a:1", "/x/y"}},
		{Config{"high-availability.type": "org.example.Factory", "high-availability.storageDir": "/ha", "high-availability.zookeeper.quorum": "a:1"},
			HighAvailability{Type: "org.example.Factory", StorageDir: "/ha"}},
	} {
		if actual := testCase.config.HighAvailability(); actual != testCase.expected {
			t.Errorf("%v reads as %+v, expected %+v", testCase.config, actual, testCase.expected)
		}
	}
}
