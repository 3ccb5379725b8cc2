package rig

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	// Waiting is how many branches wait in QueueBehindOne.
	Waiting = 16
	// BadBranch is the number of the one that must not land.
	BadBranch = 11
)

func (s *Session) land(branch string, waitS float64) (messages.Landing, error) {
	return Call[messages.Landing](s, "land", messages.Land{Branch: branch, WaitS: &waitS})
}

// ended waits for the end of a branch's landing.
func (s *Session) ended(branch string) (l messages.Landing, err error) {
	for err == nil && (l.Status == "" || l.Status.Running()) {
		l, err = s.land(branch, 100)
	}
	return l, err
}

// Land lands a branch, however long that takes.
func (s *Session) Land(branch string) error {
	l, err := s.ended(branch)
	if err == nil && l.Status != messages.LandingLanded {
		err = fmt.Errorf("%s is %s: %s", branch, l.Status, l.Detail)
	}
	return err
}

// QueueBehindOne lands the branch whose name is prefix and 0, which gives the project its pass. Those with the next numbers
// arrive while that is tested. await waits for their ends.
func (s *Session) QueueBehindOne(prefix string) (await func() error, err error) {
	for n := 0; n <= Waiting && err == nil; n++ {
		_, err = s.land(fmt.Sprint(prefix, n), 0)
	}
	return func() error {
		// The bad one goes first, since asking for it after its end would queue it anew.
		l, err := s.ended(fmt.Sprint(prefix, BadBranch))
		if l.Status == messages.LandingLanded {
			return errors.New("the bad branch has landed")
		}
		for n := 1; n <= Waiting && err == nil; n++ {
			if n != BadBranch {
				err = s.Land(fmt.Sprint(prefix, n))
			}
		}
		return err
	}, cmp.Or(err, s.Land(prefix+"0"))
}
