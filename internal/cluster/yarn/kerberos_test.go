package yarn

import (
	"maps"
	"testing"

	"drey/internal/flink"
)

func TestAKeytabInFlinksSettingsMustBeOnTheNodes(t *testing.T) {
	provider := newFakeYARN(t).newProvider()
	config := flink.Config{loginKeytabKey: "/etc/flink.keytab", loginPrincipalKey: "flink"}
	_, err := provider.resolveIdentity(config)
	assertError(t, err, "kerberos: {principal, keytab}")

	config["yarn.security.kerberos.ship-local-keytab"] = "false"
	isOnNodes, err := provider.resolveIdentity(config)
	requireNoError(t, err)
	expected := map[string]string{"_KEYTAB_PRINCIPAL": "flink", "_LOCAL_KEYTAB_PATH": "/etc/flink.keytab"}
	if actual := isOnNodes.buildEnvironment(); !maps.Equal(actual, expected) || isOnNodes.keytab != nil {
		t.Errorf("got %v, expected %v and nothing to ship", actual, expected)
	}
}
