package cli

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"drey/internal/redact"
)

const (
	frameInterval   = 100 * time.Millisecond
	maxPendingLines = 10
)

var spinnerFrames = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// progressWriter writes progress to standard error. On a terminal, each job's transient line is pending: it is redrawn
// below the permanent lines. In a pipe every line is permanent.
type progressWriter struct {
	mutex  sync.Mutex
	stream io.Writer
	// secrets is the set that every output of the process applies.
	secrets *redact.Set
	// logger, if set, receives every line instead of stream.
	logger *slog.Logger
	// terminal is nil in a pipe.
	terminal       *os.File
	pendingLines   []pendingLine
	drawnLineCount int
	timer          *time.Timer
}

type pendingLine struct {
	subject, line string
	startedAt     time.Time
}

func newProgressWriter(stream io.Writer) *progressWriter {
	p := &progressWriter{stream: stream, secrets: &redact.Set{}}
	if file, ok := stream.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.terminal = file
	}
	return p
}

// report adds a line about a job, or about the command if the subject is empty.
func (p *progressWriter) report(subject, line string, isTransient bool) {
	if p.logger != nil {
		p.logger.Info(line, "job", subject)
		return
	}
	line = p.formatLine(subject, line)
	p.writeAbovePending(subject, func() {
		if isTransient && p.terminal != nil {
			p.pendingLines = append(p.pendingLines, pendingLine{subject, line, time.Now()})
		} else {
			fmt.Fprintln(p.stream, strings.ReplaceAll(line, "\n", "\n  "))
		}
	})
}

// formatLine redacts line, but not subject, which is a job's name.
func (p *progressWriter) formatLine(subject, line string) string {
	line = sanitizeText(p.secrets.Text(line))
	if subject == "" {
		return line
	}
	return subject + ": " + line
}

// writeAbovePending removes subject's pending line, calls write, and redraws the other pending lines below its output.
func (p *progressWriter) writeAbovePending(subject string, write func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.erasePending()
	p.pendingLines = slices.DeleteFunc(p.pendingLines, func(w pendingLine) bool { return w.subject == subject || w.subject == "" })
	write()
	p.drawPending()
}

func (p *progressWriter) removePending(subject string) { p.writeAbovePending(subject, func() {}) }

func (p *progressWriter) clearPending() {
	p.writeAbovePending("", func() { p.pendingLines = nil })
}

func (p *progressWriter) erasePending() {
	if p.drawnLineCount > 0 {
		// The terminal may have echoed a key, such as ^C, and so moved the cursor along.
		fmt.Fprintf(p.stream, "\r\x1b[%dA\x1b[J", p.drawnLineCount)
	}
	p.drawnLineCount = 0
}

func (p *progressWriter) drawPending() {
	if len(p.pendingLines) == 0 {
		return
	}
	width, _, err := term.GetSize(int(p.terminal.Fd()))
	if err != nil || width < 2 {
		width = 80
	}
	mark := spinnerFrames[time.Now().UnixNano()/int64(frameInterval)%int64(len(spinnerFrames))]
	for _, w := range p.pendingLines[:min(len(p.pendingLines), maxPendingLines)] {
		first, _, _ := strings.Cut(w.line, "\n")
		line := []rune(fmt.Sprintf("%c %3ds %s", mark, time.Since(w.startedAt)/time.Second, first))
		fmt.Fprintln(p.stream, string(line[:min(len(line), width-1)]))
		p.drawnLineCount++
	}
	if p.timer != nil {
		p.timer.Stop()
	}
	p.timer = time.AfterFunc(frameInterval, func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.erasePending()
		p.drawPending()
	})
}
