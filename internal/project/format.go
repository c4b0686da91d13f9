package project

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
	"time"
)

// NewNonce returns 32 random hexadecimal digits.
func NewNonce() string {
	var random [16]byte
	rand.Read(random[:])
	return hex.EncodeToString(random[:])
}

func GetFirstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// TimeOrNil returns nil for the zero time, which JSON then encodes as null.
func TimeOrNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
