//go:build soak

package messages

import "time"

// maxRetention lets the soak test see records expire that a user's hub keeps for hours or days.
const maxRetention = time.Minute
