package server

import (
	"fmt"
	"io"
	"log/slog"

	"drey/internal/redact"
)

// NewLogger returns the logger of drey serve, which redacts every record. format is "text" or "json".
func NewLogger(w io.Writer, format string, secrets *redact.Set) (*slog.Logger, error) {
	options := &slog.HandlerOptions{ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
		if attr.Value.Equal(slog.StringValue("")) {
			return slog.Attr{} // Such as the job of a record about the project.
		}
		return secrets.ReplaceAttr(groups, attr)
	}}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("the log format is %q, expected text or json", format)
}
