package runner

import (
	"encoding/json"
	"fmt"

	"drey/internal/lazyregexp"
)

// ProtocolVersion is the version of the request and of the reports. It equals LaunchRequest.PROTOCOL_VERSION in Java.
// docs/runner-protocol.md has the compatibility rules.
const ProtocolVersion = 1

// resultPattern matches the exception that carries a result code. Flink returns only the stack trace of main().
var resultPattern = lazyregexp.New(`\bdrey\.Gate\$Closed: drey: (\w+): `)

// IsBusy reports whether a submit may be retried, as when another submit of the same run is in progress.
func IsBusy(err error) bool { return parseResultCode(err) == "busy" }

// IsRejected reports whether the gate rejected a submit. Then no submit of the run is in progress, and none will pass.
func IsRejected(err error) bool { return parseResultCode(err) == "shut" }

func parseResultCode(err error) string {
	if match := resultPattern().FindStringSubmatch(fmt.Sprint(err)); match != nil {
		return match[1]
	}
	return ""
}

// decodeReport accepts every version up to ProtocolVersion. version points to the field of report.
func decodeReport(content []byte, report any, version *int) error {
	err := json.Unmarshal(content, report) // It decodes the version even if another field has an unexpected type.
	if *version > ProtocolVersion {
		return fmt.Errorf("the report has runner protocol version %d and this drey reads up to %d; use a newer drey", *version, ProtocolVersion)
	}
	return err
}
