package main

import "testing"

// The story fails by itself if the platform or a plan is not as it tells.
func TestTheDemoRunsOnEveryPlatform(t *testing.T) {
	for platform := range stages {
		if err := show(t.Context(), platform, "terraform"); err != nil {
			t.Errorf("%s: %v", platform, err)
		}
	}
}
