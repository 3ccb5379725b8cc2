package rig

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// maxUnclaimed bounds Session.Other. Later messages are dropped.
const maxUnclaimed = 4096

// Message is one JSON-RPC message from a server.
type Message struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *struct {
		Code    int
		Message string
	}
}

// Session is a stdio MCP server, driven line by line as a host would. It is safe for concurrent use.
type Session struct {
	Cmd   *exec.Cmd
	Stdin io.WriteCloser
	// Other gets the notifications, and the responses that match no request.
	Other chan Message
	// Exited is closed when the process has ended.
	Exited chan struct{}

	writing sync.Mutex
	mu      sync.Mutex
	lastID  int
	pending map[string]chan Message
}

// Start starts a server without a handshake. The world ends it at Close.
func (w *World) Start(cmd *exec.Cmd) (*Session, error) {
	s := &Session{Cmd: cmd, Other: make(chan Message, maxUnclaimed), Exited: make(chan struct{}), pending: map[string]chan Message{}}
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stderr
	}
	var err error
	if s.Stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sessions[s] = true
	go func() {
		s.read(stdout)
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.sessions, s)
	}()
	return s, nil
}

// Serve starts `crewlatch serve` with more arguments and shakes hands.
func (w *World) Serve(args ...string) (*Session, error) {
	s, err := w.Start(w.Command(append([]string{"serve"}, args...)...))
	if err != nil {
		return nil, err
	}
	return s, s.Initialize("rig")
}

// Initialize shakes hands as the named client. With a hub that is well, its agent is then online.
func (s *Session) Initialize(client string) error {
	err := s.ShakeHands(client)
	if err == nil {
		_, err = s.Request("ping", struct{}{}).Wait()
	}
	return err
}

// ShakeHands is Initialize without the wait for the hub.
func (s *Session) ShakeHands(client string) error {
	params := fmt.Sprintf(`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":%q,"version":"1"}}`, client)
	if _, err := s.Request("initialize", json.RawMessage(params)).Wait(); err != nil {
		return err
	}
	return s.Send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
}

func (s *Session) read(stdout io.Reader) {
	defer close(s.Exited)
	for lines := bufio.NewReader(stdout); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			_ = s.Cmd.Wait() // Cmd.ProcessState says how it ended.
			return
		}
		var msg Message
		if json.Unmarshal(line, &msg) != nil {
			msg = Message{Method: "not a message", Params: line}
		}
		s.mu.Lock()
		to := s.pending[string(msg.ID)]
		delete(s.pending, string(msg.ID))
		s.mu.Unlock()
		if to == nil {
			to = s.Other
		}
		select {
		case to <- msg:
		default:
		}
	}
}

// Send writes one line.
func (s *Session) Send(line string) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, err := io.WriteString(s.Stdin, line+"\n")
	return err
}

// Pending is a request that has been sent.
type Pending struct {
	ID      int
	session *Session
	reply   chan Message
	err     error
}

// Request sends a request without waiting.
func (s *Session) Request(method string, params any) *Pending {
	p := &Pending{session: s, reply: make(chan Message, 1)}
	s.mu.Lock()
	s.lastID++
	p.ID = s.lastID
	s.pending[fmt.Sprint(p.ID)] = p.reply
	s.mu.Unlock()
	encoded, err := json.Marshal(params)
	if p.err = err; err == nil {
		p.err = s.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, p.ID, method, encoded))
	}
	return p
}

// Wait returns the request's result. A JSON-RPC error, and a server that dies, are errors.
func (p *Pending) Wait() (json.RawMessage, error) {
	if p.err != nil {
		return nil, p.err
	}
	timeout := time.NewTimer(Patience)
	defer timeout.Stop()
	var msg Message
	select {
	case msg = <-p.reply:
	case <-p.session.Exited:
		if len(p.reply) == 0 {
			return nil, errors.New("the server has exited")
		}
		msg = <-p.reply
	case <-timeout.C:
		return nil, errors.New("the server has not answered")
	}
	if msg.Error != nil {
		return nil, fmt.Errorf("JSON-RPC error %d: %s", msg.Error.Code, msg.Error.Message)
	}
	return msg.Result, nil
}

// Cancel sends the notification that cancels the request.
func (p *Pending) Cancel() error {
	return p.session.Send(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, p.ID))
}

// Next returns the next message of Other with this method, "" for a response, and drops those before it.
func (s *Session) Next(method string) (Message, error) {
	for timeout := time.After(Patience / 4); ; {
		select {
		case msg := <-s.Other:
			if msg.Method == method {
				return msg, nil
			}
		case <-timeout:
			return Message{}, fmt.Errorf("no message with method %q came", method)
		}
	}
}

// Kill sends SIGKILL and waits for the process to end.
func (s *Session) Kill() {
	_ = s.Cmd.Process.Kill() // It may have ended already.
	<-s.Exited
}

// Close closes the server's input, as a host does, and waits for the process to end.
func (s *Session) Close() {
	_ = s.Stdin.Close()
	defer time.AfterFunc(Patience/4, s.Kill).Stop()
	<-s.Exited
}

// Terminate is Close without the wait for calls in flight. It also ends a stopped process.
func (s *Session) Terminate() {
	_ = s.Cmd.Process.Signal(syscall.SIGTERM)
	_ = s.Cmd.Process.Signal(syscall.SIGCONT)
	s.Close()
}
