// Package wallclock is where the time of day comes from. Whatever only measures how long something takes uses package time.
package wallclock

import "time"

// Now is time.Now. A test replaces it as its process starts, since it cannot set the machine's clock.
var Now = time.Now
