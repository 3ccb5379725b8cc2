package loop

import "time"

// SetPatience shortens the wait after which a lap is reported as pending.
func (g *Gates) SetPatience(d time.Duration) { g.patience = d }
