package project

import (
	"testing"

	"drey/internal/cluster"
)

func TestNamedSessionOfAnotherTypeCountsAsFlink(t *testing.T) {
	session, other := cluster.Instance{ID: "application_1_0001"}, cluster.Instance{ID: "application_1_0002"}
	actual := removeDuplicateInstances([]cluster.DiscoveredInstance{
		{Instance: session, HasOtherType: true}, {Instance: other, HasOtherType: true}, {Instance: session},
	})
	if len(actual) != 2 || actual[0].HasOtherType || !actual[1].HasOtherType {
		t.Errorf("actual %+v; expected both applications, and HasOtherType only for the second", actual)
	}
}
