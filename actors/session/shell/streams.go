package shell

import (
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// linger is how long output may still come from what a finished command left behind, such as a tee.
	linger = 50 * time.Millisecond
	// maxPipeBytes is the most that a pipe can hold unread.
	maxPipeBytes = 1 << 20
)

var readBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// streams are a command's standard input and output as the session sees them.
type streams struct {
	// child are the command's three, and owned those of them that were opened for it.
	child [3]*os.File
	owned []*os.File

	input string
	feed  *os.File
	// pipe is nil where the output is not captured.
	pipe *os.File
	sink io.Writer

	copying sync.WaitGroup
	// collected gets whether the pipe had reached its end when the copying stopped.
	collected chan bool
}

// openStreams passes on the files that the command names, and captures into sink otherwise.
func openStreams(c Command, sink io.Writer) (s *streams, err error) {
	s = &streams{input: c.Stdin, sink: sink}
	if c.Streams != nil {
		s.child = *c.Streams
		return s, nil
	}
	if c.Stdin == "" {
		s.child[0], err = os.Open(os.DevNull)
	} else {
		s.child[0], s.feed, err = os.Pipe()
	}
	if err == nil {
		s.pipe, s.child[1], err = os.Pipe()
	}
	s.child[2], s.owned = s.child[1], s.child[:2]
	if err != nil {
		s.close()
		return nil, err
	}
	for _, file := range s.owned {
		_ = syscall.SetNonblock(descriptor(file), false)
	}
	return s, nil
}

// begin starts the copying, once the command has its own descriptors.
func (s *streams) begin() {
	closeAll(s.owned...)
	s.owned = nil
	if s.feed != nil {
		s.copying.Go(func() {
			_, _ = s.feed.WriteString(s.input) // A command need not read its input.
			_ = s.feed.Close()
		})
	}
	if s.pipe != nil {
		s.collected = make(chan bool, 1)
		s.copying.Go(func() { s.collected <- s.collect() })
	}
}

func (s *streams) collect() (closed bool) {
	buf := readBuffers.Get().(*[64 << 10]byte)
	defer readBuffers.Put(buf)
	for {
		n, err := s.pipe.Read(buf[:])
		_, _ = s.sink.Write(buf[:n])
		if err == io.EOF {
			return true
		}
		if err != nil {
			break
		}
	}
	// The deadline may have passed with output of the command itself still in the pipe.
	raw, err := s.pipe.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		for left := maxPipeBytes; left > 0; {
			n, err := syscall.Read(int(fd), buf[:])
			if closed = n == 0 && err == nil; n <= 0 {
				return
			}
			_, _ = s.sink.Write(buf[:n])
			left -= n
		}
	})
	return closed
}

// finish collects the rest of a command that has ended, and reports whether nothing can write any more.
func (s *streams) finish() (closed bool) {
	if s.pipe == nil {
		return true
	}
	_ = s.pipe.SetReadDeadline(time.Now().Add(linger))
	return <-s.collected
}

// drainHere stands in for a helper, after finish. The draining lasts as long as the writers do.
func (s *streams) drainHere() {
	if s.pipe != nil {
		_ = s.pipe.SetReadDeadline(time.Time{})
		go drain(s.pipe)
		s.pipe = nil
	}
}

func (s *streams) close() {
	closeAll(s.owned...)
	closeAll(s.feed, s.pipe)
	s.copying.Wait()
}
