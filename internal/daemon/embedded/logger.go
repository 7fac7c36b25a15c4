package embedded

import (
	"fmt"
	"log/slog"
)

// logger passes the server's log to slog. Its banner and routine notices are debug lines.
type logger struct {
	log *slog.Logger
	// fatal receives the first error after which the server's own logger would exit.
	fatal chan<- error
}

func (l *logger) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *logger) Warnf(format string, v ...any)   { l.log.Warn(fmt.Sprintf(format, v...)) }
func (l *logger) Errorf(format string, v ...any)  { l.log.Error(fmt.Sprintf(format, v...)) }

// Debugf and Tracef drop their lines, which can quote messages and so Secret values.
func (l *logger) Debugf(string, ...any) {}
func (l *logger) Tracef(string, ...any) {}

func (l *logger) Fatalf(format string, v ...any) {
	l.Errorf(format, v...)
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
	}
}
