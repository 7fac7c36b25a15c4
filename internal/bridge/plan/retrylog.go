package plan

import (
	"log/slog"
	"time"
)

// retryLog logs a task that is retried: when it starts to fail, once a minute, and when it works again.
type retryLog struct {
	log    *slog.Logger
	about  string
	logged time.Time // zero while the task works
}

func (c *retryLog) note(err error) {
	switch {
	case err != nil && time.Since(c.logged) >= time.Minute:
		c.log.Warn(c.about+" fails; retrying", "error", err)
		c.logged = time.Now()
	case err == nil && !c.logged.IsZero():
		c.log.Info(c.about + " works again")
		c.logged = time.Time{}
	}
}
