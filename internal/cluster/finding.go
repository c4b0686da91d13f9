package cluster

// Finding is the result of checking one prerequisite of a launch.
type Finding struct {
	// Subject names the prerequisite, such as "queue".
	Subject string `json:"subject"`
	// OK is true if the check passed.
	OK bool `json:"ok"`
	// Detail is the observed value, or the error followed by its fix.
	Detail string `json:"detail"`
}

// NewFinding returns a failed finding if err is not nil, and otherwise a passed one with detail.
func NewFinding(subject, detail string, err error) Finding {
	if err != nil {
		return Finding{Subject: subject, Detail: err.Error()}
	}
	return Finding{Subject: subject, OK: true, Detail: detail}
}
