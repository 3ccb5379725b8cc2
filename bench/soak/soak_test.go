package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGrowthIsToldFromNoise(t *testing.T) {
	flat := func(sawtooth bool, at func(i int) int) bool {
		var samples []sample
		for i := range looks {
			samples = append(samples, sample{Disk: float64(at(i))})
		}
		return gauge{of: func(s sample) float64 { return s.Disk }, slack: 2, sawtooth: sawtooth}.judge(samples).Flat
	}
	assert.True(t, flat(false, func(i int) int { return min(10*i, 150) }), "warm-up")
	assert.True(t, flat(true, func(i int) int { return 100 + 10*(i%30) }), "a sawtooth")
	assert.True(t, flat(false, func(i int) int { return 100 + 500*(i/(looks-1)) }), "a spike at the end")
	assert.False(t, flat(false, func(i int) int { return 100 + i }), "a leak")
	assert.False(t, flat(true, func(i int) int { return 100 + 2*i + 10*(i%13) }), "a leak under a sawtooth")
}
